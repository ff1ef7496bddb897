use std::io;

use nresilience::{Limiter, resilient};

const RATE: Limiter = Limiter::per_second(10);

#[resilient(limit = RATE.weight(2))]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
