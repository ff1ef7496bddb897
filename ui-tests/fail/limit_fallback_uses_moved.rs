use std::io;

use nresilience::resilient;

#[resilient(fallback = |_| Ok(name.len()))]
async fn fetch(name: String) -> io::Result<usize> {
    Ok(name.into_bytes().len())
}

fn main() {}
