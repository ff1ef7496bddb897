use std::io;

use nresilience::resilient;

#[resilient(attempt_timeout = "0ms")]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
