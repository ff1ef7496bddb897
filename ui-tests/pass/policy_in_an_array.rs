//! A part of a static, borrowed explicitly.

use std::io;

use nresilience::{Policy, resilient};

static POLICIES: [Policy; 1] = [Policy::http().build()];

#[resilient(policy = &POLICIES[0])]
async fn fetch(id: u32) -> io::Result<u32> {
    Ok(id)
}

#[tokio::test]
async fn runs() {
    assert_eq!(fetch(7).await.unwrap(), 7);
}
