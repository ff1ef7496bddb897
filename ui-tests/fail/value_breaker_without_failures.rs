use std::io;

use nresilience::resilient;

#[resilient(breaker(consecutive_failures = 0))]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
