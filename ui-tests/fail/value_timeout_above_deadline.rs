use std::io;

use nresilience::resilient;

#[resilient(deadline = "1s", attempt_timeout = "2s")]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
