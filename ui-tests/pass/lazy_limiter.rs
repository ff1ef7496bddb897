//! A limiter that is built at run time.

use std::io;

use nresilience::{Limiter, resilient};

static RATE: std::sync::LazyLock<Limiter> = std::sync::LazyLock::new(|| Limiter::per_second(10));

#[resilient(limit = RATE.weight(id))]
async fn fetch(id: u32) -> io::Result<u32> {
    Ok(id)
}

#[tokio::test]
async fn runs() {
    assert_eq!(fetch(7).await.unwrap(), 7);
}
