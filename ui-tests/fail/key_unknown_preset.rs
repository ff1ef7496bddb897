use std::io;

use nresilience::resilient;

#[resilient(policy = "htpp")]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
