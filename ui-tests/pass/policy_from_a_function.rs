//! Any expression that borrows as a policy.

use std::io;

use nresilience::{Policy, resilient};

static POLICIES: [Policy; 2] = [Policy::http().build(), Policy::database().build()];

fn pick(id: u32) -> &'static Policy {
    &POLICIES[id as usize % 2]
}

#[resilient(policy = pick(id))]
async fn fetch(id: u32) -> io::Result<u32> {
    Ok(id)
}

#[tokio::test]
async fn runs() {
    assert_eq!(fetch(7).await.unwrap(), 7);
}
