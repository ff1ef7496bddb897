use std::io;

use nresilience::{Policy, resilient};

const SHARED: Policy = Policy::http().build();

#[resilient(policy = SHARED)]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
