use std::io;

use nresilience::resilient;

#[resilient(budget(fraction = 0))]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
