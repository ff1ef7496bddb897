use std::io;

use nresilience::resilient;

#[resilient(hedge)]
fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
