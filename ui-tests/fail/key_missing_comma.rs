use std::io;

use nresilience::resilient;

#[resilient(attempts = 2 deadline = "1s")]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
