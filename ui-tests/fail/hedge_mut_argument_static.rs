use std::io;

use nresilience::{Hedge, Policy, resilient};

static HEDGED: Policy = Policy::http().hedge(Hedge::new()).build();

#[resilient(policy = HEDGED)]
async fn fetch(log: &mut Vec<u8>) -> io::Result<()> {
    log.push(1);
    Ok(())
}

fn main() {}
