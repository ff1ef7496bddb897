//! A bare key turns a control on.

use std::io;

use nresilience::resilient;

#[resilient(backoff, budget, breaker, hedge, ceiling)]
async fn fetch(id: u32) -> io::Result<u32> {
    Ok(id)
}

#[tokio::test]
async fn runs() {
    assert_eq!(fetch(7).await.unwrap(), 7);
}
