use std::io;

use nresilience::resilient;

async fn refresh() {}

#[resilient(before_attempt = refresh)]
fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
