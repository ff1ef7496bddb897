use std::io;

use nresilience::resilient;

#[resilient]
const fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
