use std::io;

use nresilience::{Policy, resilient};

static SHARED: Policy = Policy::http().attempts(0).build();

#[resilient(policy = SHARED)]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
