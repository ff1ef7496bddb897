use std::io;

use nresilience::resilient;

#[resilient]
fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {
    fetch().unwrap();
}
