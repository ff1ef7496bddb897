use nresilience::Classify;

#[derive(Debug, thiserror::Error, Classify)]
enum ApiError {
    #[error("bad number")]
    Parse(#[from] std::num::ParseIntError),
}

fn main() {}
