use std::io;

use nresilience::resilient;

#[resilient(attempts = 2, deadline = "1s", attempts = 3)]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
