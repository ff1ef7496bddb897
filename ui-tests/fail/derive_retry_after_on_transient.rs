use std::time::Duration;

use nresilience::Classify;

#[derive(Classify)]
enum ApiError {
    #[transient]
    Down(#[retry_after] Duration),
}

fn main() {}
