use std::io;

use nresilience::resilient;

#[resilient(policy = "database", hedge, repeatable = "if_unsent")]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
