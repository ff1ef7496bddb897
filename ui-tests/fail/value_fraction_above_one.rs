use std::io;

use nresilience::resilient;

#[resilient(budget(fraction = 2))]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
