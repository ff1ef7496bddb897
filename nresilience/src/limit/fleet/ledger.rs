//! What a limiter needs of a store.

use std::pin::Pin;
use std::time::Duration;

use crate::control::limiter::Rule;

/// The answer of a store, or the text of its failure.
pub(crate) type Exchange<'a> = Pin<Box<dyn Future<Output = Result<Answer, String>> + Send + 'a>>;

/// The count of one limiter, in a store.
pub(crate) trait Ledger: Send + Sync + 'static {
    /// Carries out `request` atomically, or fails, in a bounded time.
    fn exchange(&self, rule: Rule, request: Request) -> Exchange<'_>;
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Request {
    /// With `spread`, a refusal's wait is for a later permit than that of the refusal before.
    Take { weight: u32, spread: bool },
    /// Undoes a `Take` whose permits were never used.
    GiveBack { weight: u32, receipt: u64 },
    /// Takes nothing, and fails if a `Take` would. Nobody waits for it, so it may
    /// spend longer on connecting.
    Probe,
}

pub(crate) struct Answer {
    /// What names the grant, or else the wait for it.
    pub(crate) receipt: Result<u64, Duration>,
    /// The permits now in use.
    pub(crate) used: u32,
}
