//! What the library's error says of the work, from inside the caller's own.

use std::error::Error as StdError;
use std::{io, iter};

use anyhow::Context;
use nresilience::{Attempt, Classify, Error, Failure, Limiter, Policy, Verdict, resilient};

#[derive(Debug, thiserror::Error, Classify)]
enum Flat {
    #[error("lost")]
    #[transient]
    Lost,
    #[error(transparent)]
    Library(#[from] Error),
}

impl Flat {
    fn may_have_run(&self) -> bool {
        match self {
            Self::Library(error) => error.may_have_run(),
            Self::Lost => panic!("not the library's error"),
        }
    }
}

#[resilient(repeatable = false)]
async fn write() -> Result<(), Flat> {
    Ok(())
}

async fn rejected() -> Result<(), Error> {
    let policy = Policy::http().build();
    policy.isolate().unwrap();
    let read = policy.run(|| async { Ok(()) });
    read.await.map_err(Failure::flatten)
}

#[tokio::test(start_paused = true)]
async fn a_rejection_may_have_run_only_if_a_write_came_before_it() {
    #[resilient]
    async fn outer(writes: bool) -> Result<(), Flat> {
        if writes {
            write().await?;
        }
        middle().await
    }
    #[resilient]
    async fn middle() -> Result<(), Flat> {
        Ok(rejected().await?)
    }
    for writes in [false, true] {
        assert_eq!(outer(writes).await.unwrap_err().may_have_run(), writes);
    }
}

#[tokio::test(start_paused = true)]
async fn what_a_limiter_gives_a_started_write_may_have_run() {
    #[resilient(repeatable = false)]
    async fn by_hand(limiter: &Limiter, weight: u32) -> Result<(), Flat> {
        drop(limiter.weight(weight).acquire().await?);
        Ok(())
    }
    #[resilient(repeatable = false, limit = limiter)]
    async fn before_the_body(limiter: &Limiter) -> Result<(), Flat> {
        Ok(())
    }
    let limiter = Limiter::concurrency(1);
    let _held = limiter.acquire().await.unwrap();
    // A refusal, and a weight that can never fit.
    for weight in [1, 2] {
        assert!(by_hand(&limiter, weight).await.unwrap_err().may_have_run());
    }
    assert!(!before_the_body(&limiter).await.unwrap_err().may_have_run());
}

#[tokio::test(start_paused = true)]
async fn a_hook_that_is_rejected_speaks_for_the_attempts_before_it() {
    async fn prepare(attempt: &Attempt, rejected_at: u32) -> Result<(), Flat> {
        if attempt.number() == rejected_at {
            rejected().await?;
        }
        Ok(())
    }
    #[resilient(before_attempt = |attempt| prepare(attempt, rejected_at))]
    async fn send(rejected_at: u32) -> Result<(), Flat> {
        Err(Flat::Lost)
    }
    assert!(!send(1).await.unwrap_err().may_have_run());
    assert!(send(2).await.unwrap_err().may_have_run());
}

#[tokio::test(start_paused = true)]
async fn no_wrapper_hides_that_the_work_may_have_run() {
    #[derive(Debug, thiserror::Error)]
    #[error("unclassified")]
    struct Unclassified(#[from] Error);

    #[resilient(repeatable = false)]
    async fn in_anyhow() -> anyhow::Result<()> {
        rejected().await.context("reading")
    }
    #[resilient(repeatable = false)]
    async fn in_a_box() -> Result<(), Box<dyn StdError + Send + Sync>> {
        Ok(rejected().await?)
    }
    #[resilient(repeatable = false)]
    async fn in_io() -> io::Result<()> {
        Ok(rejected().await?)
    }
    #[resilient(repeatable = false, classify = |_| Verdict::PERMANENT)]
    async fn in_sources() -> Result<(), Unclassified> {
        Ok(rejected().await?)
    }
    #[resilient(repeatable = false, fallback = |failure| Err(failure.flatten()))]
    async fn through_a_fallback() -> Result<(), Flat> {
        Ok(rejected().await?)
    }
    let says = |error: &(dyn StdError + 'static)| {
        let mut chain = iter::successors(Some(error), |&link| link.source());
        chain
            .find_map(|link| link.downcast_ref())
            .map(Error::may_have_run)
    };
    let said = [
        says(in_anyhow().await.unwrap_err().as_ref()),
        says(&*in_a_box().await.unwrap_err()),
        says(in_io().await.unwrap_err().get_ref().unwrap()),
        says(&in_sources().await.unwrap_err()),
        Some(through_a_fallback().await.unwrap_err().may_have_run()),
    ];
    assert_eq!(said, [Some(true); 5]);
}

#[tokio::test(start_paused = true)]
async fn a_closure_tells_the_error_as_a_function_does() {
    for repeatable in [true, false] {
        let policy = Policy::builder().repeatable(repeatable).build();
        let run = || policy.run(|| async { Ok::<_, Flat>(rejected().await?) });
        let failures = [
            run().await.unwrap_err(),
            run().report().await.unwrap_err(),
            run().classify(|_| Verdict::PERMANENT).await.unwrap_err(),
        ];
        for failure in failures {
            assert_eq!(failure.flatten().may_have_run(), !repeatable);
        }
    }
}
