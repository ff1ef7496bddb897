nresilience::register_error!(std::cell::BorrowError);

fn main() {}
