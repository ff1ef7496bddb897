//! A `&mut` argument under static policies that do not hedge.

use std::io;

use nresilience::{Policy, resilient};

static PLAIN: Policy = Policy::http().build();
static LAZY: std::sync::LazyLock<Policy> = std::sync::LazyLock::new(|| Policy::http().build());

#[resilient(policy = PLAIN)]
async fn plain(count: &mut u32) -> io::Result<u32> {
    Ok(*count)
}

#[resilient(policy = LAZY)]
async fn lazy(count: &mut u32) -> io::Result<u32> {
    plain(count).await
}

#[tokio::test]
async fn runs() {
    assert_eq!(lazy(&mut 7).await.unwrap(), 7);
}
