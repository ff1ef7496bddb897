use std::io;

use nresilience::resilient;

#[resilient(fallback = |_| 0)]
async fn fetch() -> io::Result<u32> {
    Ok(1)
}

fn main() {}
