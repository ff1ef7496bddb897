use std::io;

use nresilience::resilient;

#[resilient(max_delay = "1s")]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
