use std::io;

use nresilience::resilient;

#[resilient(stream)]
async fn events() -> io::Result<impl Iterator<Item = u64>> {
    Ok(0..9)
}

fn main() {}
