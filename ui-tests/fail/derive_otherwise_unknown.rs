use nresilience::Classify;

#[derive(Classify)]
#[classify(otherwise = "permanent")]
enum ApiError {
    Other { source: std::cell::BorrowError },
}

fn main() {}
