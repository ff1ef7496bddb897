//! The expansion of a stream needs nothing to be in scope, and draws no lint.

#![no_implicit_prelude]

use ::futures_util::stream::{BoxStream, iter};
use ::futures_util::{Stream, StreamExt};
use ::nresilience::{Limiter, Policy, Verdict, resilient};
use ::std::io::Result;
use ::std::{option::Option::Some, result::Result::Ok};

static RATE: Limiter = Limiter::per_second(1);
static DATABASE: Policy = Policy::database().build();

#[resilient(stream, limit = RATE, classify = |_| Verdict::PERMANENT, hedge = false)]
async fn boxed(_unused: &str) -> Result<BoxStream<'static, Result<u8>>> {
    Ok(iter([Ok(1)]).boxed())
}

#[resilient(policy = DATABASE, repeatable = true, resume(after = |n| Some(*n)), on_retry = |_, _| ())]
async fn resumed(_unused: &mut u8, after: u8) -> Result<impl Stream<Item = Result<u8>>> {
    Ok(iter([Ok(after)]))
}

#[resilient(stream = false)]
async fn only_opened() -> Result<impl Stream<Item = u8>> {
    Ok(iter([1]))
}

#[::tokio::test(crate = "::tokio")]
async fn runs() -> Result<()> {
    ::std::assert_eq!(boxed("").await?.count().await, 1);
    ::std::assert_eq!(resumed(&mut 0, 0).await?.count().await, 1);
    ::std::assert_eq!(only_opened().await?.count().await, 1);
    Ok(())
}
