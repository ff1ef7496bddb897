//! The other keys of the breaker.

use std::io;

use nresilience::resilient;

#[resilient(breaker(
    failures_above = 3,
    slow_above = 4,
    slow_ratio = 0.6,
    break_for = "2s",
    max_break = "20s",
    jitter = "none",
    probes = 2,
    probe_successes = 3,
    recovery
))]
async fn fetch(id: u32) -> io::Result<u32> {
    Ok(id)
}

#[tokio::test]
async fn runs() {
    assert_eq!(fetch(7).await.unwrap(), 7);
}
