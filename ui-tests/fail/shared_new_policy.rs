use std::io;

use nresilience::{Policy, resilient};

#[resilient(policy = Policy::http().build())]
async fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
