use std::io;

use nresilience::resilient;

static RETRIES: u32 = 3;

#[resilient(policy = RETRIES)]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
