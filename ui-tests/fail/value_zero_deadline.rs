use std::io;

use nresilience::resilient;

#[resilient(deadline = "0s")]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
