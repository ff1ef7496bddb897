use std::io;

use nresilience::resilient;

async fn token() -> io::Result<String> {
    Ok(String::new())
}

#[resilient(before_attempt = token)]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
