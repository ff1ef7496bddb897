//! What a limiter needs of a store.

use std::time::Duration;

use crate::control::limiter::Rule;
use crate::policy::KeyId;

/// Takes the answer of a store, or the text of its failure.
pub(crate) type Reply = Box<dyn FnOnce(Result<Answer, String>) + Send>;

/// The count of one limiter, in a store.
pub(crate) trait Ledger: Send + Sync + 'static {
    /// Has `request` carried out atomically, and calls `reply` once, from any thread.
    /// It needs no runtime, and goes on if the caller gives up.
    fn send(&self, rule: Rule, request: Request, reply: Reply);

    /// The count of one key of this limiter.
    fn of_key(&self, key: KeyId) -> Box<dyn Ledger>;
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Request {
    Take {
        weight: u32,
        /// For a caller that cannot queue, the time that it has to come back in. The
        /// wait of its refusal is then for a later permit than that of the one before.
        returns_within: Option<Duration>,
    },
    /// Undoes a `Take` whose permits were never used.
    GiveBack { weight: u32, receipt: u64 },
    /// Changes a grant from one weight to another. The receipt of a grant of no weight is zero.
    Settle {
        weights: (u32, u32),
        receipt: u64,
        /// The time since the grant.
        age: Duration,
    },
    /// Takes nothing, and fails if a `Take` would. Nobody waits for it, so it may
    /// spend longer on connecting.
    Probe,
}

pub(crate) struct Answer {
    /// What names the grant, or else the wait for it.
    pub(crate) receipt: Result<u64, Duration>,
    pub(crate) usage: Usage,
}

/// The permits in use across the fleet.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Usage {
    pub(crate) used: u32,
    /// The time until they begin to come back.
    pub(crate) first_back: Duration,
    /// The time until they are all back.
    pub(crate) last_back: Duration,
}
