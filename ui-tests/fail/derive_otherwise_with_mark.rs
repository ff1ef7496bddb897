use nresilience::Classify;

#[derive(Classify)]
#[transient]
#[classify(otherwise = permanent)]
enum ApiError {
    Other { source: std::cell::BorrowError },
}

fn main() {}
