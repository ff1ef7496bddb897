use std::io;

use nresilience::resilient;

#[resilient(deadline = 250ms)]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
