use std::io;

use nresilience::resilient;

#[resilient(backoff(factor = f64::NAN))]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
