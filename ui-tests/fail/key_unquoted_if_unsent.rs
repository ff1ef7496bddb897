use std::io;

use nresilience::resilient;

#[resilient(repeatable = if_unsent)]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
