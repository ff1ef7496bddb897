use std::io;

use nresilience::resilient;

#[resilient(deadline = 5)]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
