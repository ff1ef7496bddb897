use std::io;

use nresilience::resilient;

#[resilient]
async fn fetch() -> io::Result<u32> {
    let count = ;
    Ok(count)
}

fn main() {}
