use std::io;

use nresilience::{Hedge, Policy, resilient};

static HEDGED: Policy = Policy::http().hedge(Hedge::new()).build();

#[resilient(policy = HEDGED)]
fn fetch() -> io::Result<()> {
    Ok(())
}

fn main() {}
