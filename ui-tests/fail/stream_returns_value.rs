use std::io;

use nresilience::resilient;

#[resilient(stream)]
async fn events() -> io::Result<Vec<u64>> {
    Ok(Vec::new())
}

fn main() {}
