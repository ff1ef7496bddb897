use std::io;

use nresilience::resilient;

#[resilient(attempts)]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
