use nresilience::Classify;

#[derive(Classify)]
enum ApiError {
    #[throttled(retry_afer = "1s")]
    Busy,
}

fn main() {}
