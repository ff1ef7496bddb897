//! Whether the runtime has lately been slow to wake a policy's calls.

use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use crate::timestamp::Timestamp;

/// How long one late wake-up counts. An overloaded runtime is late only some of the time.
const MEMORY: Duration = Duration::from_secs(1);

/// The least `max_runtime_lag`. An idle runtime's timers are up to two milliseconds late.
pub(crate) const LEAST_LAG: Duration = Duration::from_millis(5);

/// When a call was last woken late. Nothing is written while none is.
pub(crate) struct Saturation(AtomicI64);

impl Saturation {
    pub(crate) const fn new() -> Self {
        Self(AtomicI64::new(Timestamp::LONG_AGO.0))
    }

    pub(crate) fn note(&self, now: Timestamp) {
        self.0.store(now.0, Ordering::Relaxed);
    }

    pub(crate) fn is_recent(&self, now: Timestamp) -> bool {
        let noted = Timestamp(self.0.load(Ordering::Relaxed));
        now.since(noted) < MEMORY && !noted.is_from_other_clock(now)
    }
}
