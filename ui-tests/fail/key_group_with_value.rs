use std::io;

use nresilience::resilient;

#[resilient(backoff = "1s")]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
