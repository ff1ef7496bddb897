use std::io;

use nresilience::resilient;

#[resilient(admit = "gate")]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
