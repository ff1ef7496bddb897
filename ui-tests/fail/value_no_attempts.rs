use std::io;

use nresilience::resilient;

#[resilient(policy = "http", attempts = 0)]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
