//! The largest values are valid.

use std::io;
use std::time::Duration;

use nresilience::resilient;

#[resilient(attempts = u32::MAX, deadline = "none", attempt_timeout = Duration::MAX)]
async fn fetch(id: u32) -> io::Result<u32> {
    Ok(id)
}

#[tokio::test]
async fn runs() {
    assert_eq!(fetch(7).await.unwrap(), 7);
}
