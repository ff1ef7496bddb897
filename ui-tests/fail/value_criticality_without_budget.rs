use std::io;

use nresilience::resilient;

#[resilient(budget = false, ambient_criticality)]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
