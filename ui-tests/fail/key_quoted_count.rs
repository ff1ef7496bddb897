use std::io;

use nresilience::resilient;

#[resilient(attempts = "3")]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
