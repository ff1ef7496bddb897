use std::io;

use nresilience::resilient;

#[resilient(backoff(transient_base = "2s", max_delay = "1s"))]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
