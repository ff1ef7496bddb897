use std::io;

use nresilience::{Failure, resilient};

#[resilient]
async fn parse(text: &str) -> Result<u8, Failure<io::Error>> {
    Ok(text.parse::<u8>()?)
}

fn main() {}
