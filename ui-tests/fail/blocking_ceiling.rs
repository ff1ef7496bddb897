use std::io;

use nresilience::resilient;

#[resilient(ceiling)]
fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
