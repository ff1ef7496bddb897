use std::io;

use nresilience::resilient;

#[resilient(classify = |result| result.is_ok())]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
