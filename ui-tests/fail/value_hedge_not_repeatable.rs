use std::io;

use nresilience::resilient;

#[resilient(hedge, repeatable = false)]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
