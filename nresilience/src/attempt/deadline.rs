//! A time by which the current work must be done.

use std::time::Duration;

use super::scope::Scope;
use super::{Scoped, nesting};
use crate::time::{self, Instant};
use crate::timestamp::Timestamp;

/// A time by which work must be done, which calls inside it can inherit.
///
/// A scope cuts nothing by itself. Policies with
/// [`ambient_deadline`](crate::PolicyBuilder::ambient_deadline) on obey it.
///
/// ```
/// use nresilience::{Deadline, Policy, StopReason};
/// use std::{future, io, time::Duration};
///
/// static SEARCH: Policy = Policy::builder().ambient_deadline(true).build();
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// let call = SEARCH.run(future::pending::<io::Result<()>>);
/// let failure = Deadline::after(Duration::from_secs(2)).scope(call).await.unwrap_err();
/// assert_eq!(failure.reason(), StopReason::DeadlineExceeded);
/// # }
/// ```
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Deadline(pub(super) Timestamp);

impl Deadline {
    /// The deadline that is `duration` from now.
    pub fn after(duration: Duration) -> Self {
        Self(time::now().plus(duration))
    }

    /// The deadline at `instant`, which is tokio's or the standard library's.
    /// On `wasm32-unknown-unknown` it is that of the `web-time` crate.
    pub fn at(instant: impl Into<Instant>) -> Self {
        Self(time::timestamp(instant.into()))
    }

    /// The nearest deadline of the scopes and attempts that this code runs in.
    pub fn current() -> Option<Self> {
        let (scope, (attempt, _)) = nesting::deadlines();
        Some(Self(scope.min(attempt))).filter(|deadline| deadline.0 != Timestamp::NEVER)
    }

    /// The time until the deadline, or zero if it has passed.
    pub fn time_left(&self) -> Duration {
        self.0.since(time::now())
    }

    /// Runs `future` under this deadline, or under an enclosing one that is nearer.
    pub fn scope<F: IntoFuture>(self, future: F) -> Scoped<F::IntoFuture> {
        Scope::new(None, self.0).around(future)
    }

    /// As [`scope`](Self::scope), for code that blocks.
    pub fn scope_blocking<R>(self, work: impl FnOnce() -> R) -> R {
        Scope::new(None, self.0).run(work)
    }
}
