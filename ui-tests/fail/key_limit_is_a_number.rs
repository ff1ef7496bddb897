use std::io;

use nresilience::resilient;

#[resilient(limit = 10)]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
