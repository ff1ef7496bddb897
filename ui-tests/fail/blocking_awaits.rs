use std::io;

use nresilience::resilient;

#[resilient]
fn fetch() -> io::Result<()> {
    std::future::ready(Ok(())).await
}

fn main() {}
