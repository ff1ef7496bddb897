use std::time::Duration;

use nresilience::Classify;

#[derive(Classify)]
enum ApiError {
    #[throttled]
    #[retry_after]
    Busy(Duration),
}

fn main() {}
