use std::io;

use nresilience::resilient;

#[resilient(key = weight)]
async fn fetch(weight: f64) -> io::Result<()> {
    Ok(())
}

fn main() {}
