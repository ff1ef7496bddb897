use nresilience::Classify;

#[derive(Debug, thiserror::Error, Classify)]
enum ApiError {
    #[error("in use")]
    Borrow(#[from] std::cell::BorrowError),
}

fn main() {}
