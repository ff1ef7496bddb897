use std::io;

use nresilience::resilient;

#[resilient(attempts = 1, ambient_criticality)]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
