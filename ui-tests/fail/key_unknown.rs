use std::io;

use nresilience::resilient;

#[resilient(atempts = 3)]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
