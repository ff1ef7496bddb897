use std::io;

use nresilience::resilient;

#[resilient]
async fn fetch() -> io::Result<u32> {
    Ok(missing().await?)
}

fn main() {}
