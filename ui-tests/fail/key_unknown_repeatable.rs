use std::io;

use nresilience::resilient;

#[resilient(repeatable = "if_safe")]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
