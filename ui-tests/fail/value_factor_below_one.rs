use std::io;

use nresilience::resilient;

#[resilient(backoff(jitter = "none", factor = 0.5))]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
