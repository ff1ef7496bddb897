//! A written bound does not conflict with a default one.

use std::io;

use nresilience::resilient;

#[resilient(policy = "http", attempt_timeout = "5m", backoff(max_delay = "10ms"))]
async fn fetch(id: u32) -> io::Result<u32> {
    Ok(id)
}

#[tokio::test]
async fn runs() {
    assert_eq!(fetch(7).await.unwrap(), 7);
}
