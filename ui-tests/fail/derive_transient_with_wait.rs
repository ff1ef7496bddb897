use nresilience::Classify;

#[derive(Classify)]
enum ApiError {
    #[transient(retry_after = "1s")]
    Down,
}

fn main() {}
