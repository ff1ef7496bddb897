use std::io;

use nresilience::{Failure, resilient};

async fn cached(_: Failure<io::Error>) -> io::Result<()> {
    Ok(())
}

#[resilient(fallback = cached)]
fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
