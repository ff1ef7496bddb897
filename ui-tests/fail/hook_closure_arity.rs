use std::io;

use nresilience::resilient;

#[resilient(on_retry = |error| println!("{error:?}"))]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
