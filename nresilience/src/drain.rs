//! The process-wide latch for shutdown.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::sync::futures::Notified;

use crate::sandbox::{PerSandbox, SandboxRef};
use crate::time;
use crate::timestamp::Timestamp;

/// Begins a shutdown that has `grace` to finish. It cannot be undone.
///
/// From now on, in every policy, first attempts still run, but nothing is
/// retried or hedged. Calls that are waiting to retry end at once with their
/// last error, and the deadline of each new call is at most the grace left.
/// Calling it again can only shorten the grace.
///
/// ```
/// use std::time::Duration;
///
/// // On SIGTERM, before waiting for the requests in flight:
/// nresilience::drain(Duration::from_secs(20));
/// assert!(nresilience::is_draining());
/// ```
pub fn drain(grace: Duration) {
    let latch = latch();
    let ends = time::now().plus(grace).0.min(NOT_DRAINING - 1);
    latch.ends.fetch_min(ends, Ordering::SeqCst);
    latch.closed.notify_waiters();
}

/// Whether [`drain`] has been called.
#[inline]
pub fn is_draining() -> bool {
    grace_ends() != Timestamp::NEVER
}

const NOT_DRAINING: i64 = Timestamp::NEVER.0;

pub(crate) struct Latch {
    ends: AtomicI64,
    closed: Notify,
}

impl Latch {
    pub(crate) const fn new() -> Self {
        Self {
            ends: AtomicI64::new(NOT_DRAINING),
            closed: Notify::const_new(),
        }
    }
}

#[inline]
fn latch() -> &'static Latch {
    static LATCH: Latch = Latch::new();
    static IN_SANDBOX: PerSandbox<Latch> = PerSandbox::new();
    (IN_SANDBOX.get(&SandboxRef::current(), Latch::new)).unwrap_or(&LATCH)
}

/// When the grace ends: never, unless the process is draining.
#[inline]
pub(crate) fn grace_ends() -> Timestamp {
    Timestamp(latch().ends.load(Ordering::SeqCst))
}

/// Completes at any later [`drain`]. Make it first, then ask [`is_draining`].
pub(crate) fn next_drain() -> Notified<'static> {
    latch().closed.notified()
}
