//! A `const` may refer to a static, which keeps the state.

use std::io;

use nresilience::{Policy, resilient};

static POLICY: Policy = Policy::http().build();
const ALIAS: &Policy = &POLICY;

#[resilient(policy = ALIAS)]
async fn fetch(id: u32) -> io::Result<u32> {
    Ok(id)
}

#[tokio::test]
async fn runs() {
    assert_eq!(fetch(7).await.unwrap(), 7);
}
