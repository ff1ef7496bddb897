//! A static in another module, with an override.

use std::io;

use nresilience::{Policy, resilient};

mod shared {
    use super::Policy;
    pub(super) static POLICY: Policy = Policy::http().build();
}

#[resilient(policy = shared::POLICY, attempts = 2)]
async fn fetch(id: u32) -> io::Result<u32> {
    Ok(id)
}

#[tokio::test]
async fn runs() {
    assert_eq!(fetch(7).await.unwrap(), 7);
}
