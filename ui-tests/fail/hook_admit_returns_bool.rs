use std::io;

use nresilience::resilient;

fn healthy() -> bool {
    true
}

#[resilient(admit = healthy)]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
