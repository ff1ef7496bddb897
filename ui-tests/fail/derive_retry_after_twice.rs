use std::time::Duration;

use nresilience::Classify;

#[derive(Classify)]
enum ApiError {
    #[throttled]
    Busy(#[retry_after] Duration, #[retry_after] Duration),
}

fn main() {}
