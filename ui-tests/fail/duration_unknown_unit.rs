use std::io;

use nresilience::resilient;

#[resilient(attempt_timeout = "5 fortnights")]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
