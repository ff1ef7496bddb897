use std::io;

use nresilience::resilient;

#[resilient(hedge(quantile = 1.0))]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
