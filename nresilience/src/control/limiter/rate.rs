//! A token bucket, in exact integer arithmetic.

use std::time::Duration;

use crate::timestamp::{Timestamp, nanos};

/// A permit is this many units, so `per_second` units accrue each nanosecond.
const PERMIT: u64 = 1_000_000_000;
/// The time for which a full bucket must stand unused to count as overflowing.
/// Timers fire late by less.
const IDLE: Duration = Duration::from_millis(50);

#[derive(Debug)]
pub(crate) struct Rate {
    /// Units missing from a full bucket.
    used: u64,
    updated: Timestamp,
    overflowed: bool,
}

impl Rate {
    pub(super) const fn new() -> Self {
        Self {
            used: 0,
            updated: Timestamp::LONG_AGO,
            overflowed: false,
        }
    }

    /// Takes `weight`, or gives the time until that is possible.
    pub(super) fn take(
        &mut self,
        per_second: u32,
        burst: u32,
        weight: u32,
        now: Timestamp,
    ) -> Result<(), Duration> {
        match self.wait(per_second, burst, weight.into(), now) {
            Duration::ZERO => {
                self.used += u64::from(weight) * PERMIT;
                Ok(())
            }
            wait => Err(wait),
        }
    }

    /// The time until `total` has been available, which may be more than the burst.
    #[inline]
    pub(super) fn wait(
        &mut self,
        per_second: u32,
        burst: u32,
        total: u64,
        now: Timestamp,
    ) -> Duration {
        self.refill(per_second, now);
        let after = u128::from(self.used) + u128::from(total) * u128::from(PERMIT);
        match after.saturating_sub(u128::from(u64::from(burst) * PERMIT)) {
            0 => Duration::ZERO,
            short => u64::try_from(short.div_ceil(per_second.into()))
                .map_or(Duration::MAX, Duration::from_nanos),
        }
    }

    /// Counts `weight` as taken now, without asking.
    pub(crate) fn charge(&mut self, per_second: u32, weight: u32, now: Timestamp) {
        self.refill(per_second, now);
        self.used += u64::from(weight) * PERMIT;
    }

    pub(super) fn give_back(&mut self, weight: u32) {
        self.used = self.used.saturating_sub(u64::from(weight) * PERMIT);
    }

    /// The whole permits missing from a full bucket.
    pub(crate) fn used(&mut self, per_second: u32, now: Timestamp) -> u32 {
        self.refill(per_second, now);
        u32::try_from(self.used.div_ceil(PERMIT)).unwrap_or(u32::MAX)
    }

    /// Whether permits have gone to waste since this was last asked.
    pub(super) fn overflowed(&mut self) -> bool {
        std::mem::take(&mut self.overflowed)
    }

    fn refill(&mut self, per_second: u32, now: Timestamp) {
        let earned_in = |time| nanos(time).unsigned_abs().saturating_mul(per_second.into());
        let earned = earned_in(self.updated.catch_up(now));
        self.overflowed |= earned > self.used.saturating_add(earned_in(IDLE));
        self.used = self.used.saturating_sub(earned);
    }
}
