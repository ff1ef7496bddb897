use std::io;

use nresilience::resilient;

#[resilient("http")]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
