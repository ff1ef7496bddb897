//! Settings from constants.

use std::io;
use std::time::Duration;

use nresilience::{Breaker, Jitter, resilient};

const TRIES: u32 = 2;
const LIMIT: Duration = Duration::from_secs(1);
const STRICT: Breaker = Breaker::new().slow_call(LIMIT);

#[resilient(attempts = TRIES + 1, deadline = LIMIT.saturating_mul(2), breaker = STRICT, backoff(jitter = Jitter::None), name = concat!("a", "b"))]
async fn fetch(id: u32) -> io::Result<u32> {
    Ok(id)
}

#[tokio::test]
async fn runs() {
    assert_eq!(fetch(7).await.unwrap(), 7);
}
