use std::io;

use nresilience::resilient;

#[resilient(breaker(brake_for = "1s"))]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
