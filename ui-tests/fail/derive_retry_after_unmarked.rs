use std::time::Duration;

use nresilience::Classify;

#[derive(Classify)]
enum ApiError {
    Down(#[retry_after] Duration),
}

fn main() {}
