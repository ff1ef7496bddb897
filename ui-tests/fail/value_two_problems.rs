use std::io;

use nresilience::resilient;

#[resilient(attempts = 0, deadline = "0s")]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
