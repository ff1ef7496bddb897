use std::io;

use nresilience::resilient;

#[resilient(policy = "http")]
async fn fetch() -> io::Result<u32> {
    let count: u32 = "three";
    Ok(count)
}

fn main() {}
