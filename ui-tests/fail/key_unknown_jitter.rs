use std::io;

use nresilience::resilient;

#[resilient(backoff(jitter = "ful"))]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
