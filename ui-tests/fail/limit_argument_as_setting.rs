use std::io;

use nresilience::resilient;

#[resilient(attempts = tries)]
async fn fetch(tries: u32) -> io::Result<u32> {
    Ok(tries)
}

fn main() {}
