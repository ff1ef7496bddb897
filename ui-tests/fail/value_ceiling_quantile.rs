use std::io;

use nresilience::resilient;

#[resilient(ceiling(quantile = 95))]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
