use std::io;

use nresilience::resilient;

#[resilient(policy = http)]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
