use std::io;

use nresilience::resilient;

#[resilient(attempts = 1, hedge)]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
