use std::io;

use nresilience::{Limiter, resilient};

#[resilient(limit = Limiter::per_second(10))]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
