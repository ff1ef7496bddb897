use std::io;

use nresilience::resilient;

#[resilient(timeout = "1s")]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
