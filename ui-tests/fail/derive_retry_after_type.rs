use nresilience::Classify;

#[derive(Classify)]
enum ApiError {
    #[throttled]
    Busy(#[retry_after] u64),
}

fn main() {}
