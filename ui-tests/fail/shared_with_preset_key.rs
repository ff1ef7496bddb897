use std::io;

use nresilience::{Policy, resilient};

static SHARED: Policy = Policy::http().build();

#[resilient(policy = SHARED, breaker = false)]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
