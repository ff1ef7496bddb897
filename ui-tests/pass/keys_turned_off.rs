//! `false` turns a control off.

use std::io;

use nresilience::resilient;

#[resilient(
    policy = "http",
    backoff = false,
    budget = false,
    breaker = false,
    hedge = false,
    ceiling = false
)]
async fn fetch(id: u32) -> io::Result<u32> {
    Ok(id)
}

#[tokio::test]
async fn runs() {
    assert_eq!(fetch(7).await.unwrap(), 7);
}
