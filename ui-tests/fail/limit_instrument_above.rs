use std::io;

use nresilience::resilient;

#[tracing::instrument]
#[resilient]
async fn fetch(id: u32) -> io::Result<u32> {
    Ok(id)
}

fn main() {}
