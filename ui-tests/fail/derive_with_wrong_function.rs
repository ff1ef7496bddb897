use nresilience::{Classify, Verdict};

fn by_code(_: u16) -> Verdict {
    Verdict::TRANSIENT
}

#[derive(Classify)]
enum ApiError {
    #[classify(with = by_code)]
    Status(u16),
}

fn main() {}
