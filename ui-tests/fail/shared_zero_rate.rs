use std::io;

use nresilience::{Limiter, resilient};

static RATE: Limiter = Limiter::per_second(0);

#[resilient(limit = RATE)]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
