//! Each kind of library error, made as a user would meet it.

use std::future::{pending, ready};
use std::io;
use std::time::Duration;

use nresilience::{Attempt, Breaker, Error, Failure, Limiter, Policy, PolicyBuilder, Verdict};

use crate::ms;

/// A name that must never reach a peer.
pub(crate) const SECRET: &str = "ledger-db-7";

const fn policy() -> PolicyBuilder {
    Policy::builder().name(SECRET).attempts(1)
}

fn library<T>(result: Result<T, Failure<io::Error>>) -> Error {
    result.err().unwrap().library_error().unwrap().clone()
}

pub(crate) fn refused(pushback: Option<Duration>) -> Error {
    Error::refused(SECRET, pushback)
}

pub(crate) async fn attempt_timeout() -> Error {
    library(
        policy()
            .attempt_timeout(ms(10))
            .build()
            .run(pending::<io::Result<()>>)
            .await,
    )
}

pub(crate) async fn deadline() -> Error {
    library(
        policy()
            .deadline(ms(10))
            .build()
            .run(pending::<io::Result<()>>)
            .await,
    )
}

pub(crate) async fn breaker_open() -> Error {
    let policy = policy()
        .breaker(Breaker::new().consecutive_failures(1))
        .build();
    let fail = || ready(Err::<(), io::Error>(io::ErrorKind::TimedOut.into()));
    policy.run(fail).await.unwrap_err();
    library(policy.run(fail).await)
}

pub(crate) async fn not_admitted(verdict: Verdict) -> Error {
    let policy = policy().build();
    library(
        policy
            .run(|| ready(io::Result::Ok(())))
            .admit(move || verdict)
            .await,
    )
}

pub(crate) async fn overweight() -> Error {
    Limiter::concurrency(1)
        .name(SECRET)
        .weight(2)
        .acquire()
        .await
        .unwrap_err()
}

/// The first attempt times out, and the second is refused.
pub(crate) async fn refused_after_running() -> Error {
    let policy = policy().attempts(2).attempt_timeout(ms(10)).build();
    let admit = |attempt: &Attempt| match attempt.number() {
        1 => Verdict::OK,
        _ => Verdict::refused().after(ms(200)),
    };
    library(policy.run(pending::<io::Result<()>>).admit(admit).await)
}
