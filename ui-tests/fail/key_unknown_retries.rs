use std::io;

use nresilience::resilient;

#[resilient(retries = 3)]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
