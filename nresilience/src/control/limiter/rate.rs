//! A token bucket, in exact integer arithmetic.

use std::time::Duration;

use super::lows::Lows;
use crate::timestamp::{Timestamp, nanos};

/// A permit is this many units, so `per_second` units accrue each nanosecond.
const PERMIT: u64 = 1_000_000_000;
const MOST_USED: u64 = u32::MAX as u64 * PERMIT;
/// The time for which a full bucket must stand unused to count as overflowing.
/// Timers fire late by less.
const IDLE: Duration = Duration::from_millis(50);

#[derive(Debug)]
pub(crate) struct Rate {
    /// Units missing from a full bucket.
    used: u64,
    updated: Timestamp,
    overflowed: bool,
    /// When the bucket was last seen to be full.
    full_at: Timestamp,
    /// Kept from the first weighted grant or settlement.
    lows: Option<Lows>,
}

impl Rate {
    pub(super) const fn new() -> Self {
        Self {
            used: 0,
            updated: Timestamp::LONG_AGO,
            overflowed: false,
            full_at: Timestamp::LONG_AGO,
            lows: None,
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
                if weight > 1 {
                    self.lows();
                }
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
        self.used = MOST_USED.min(self.used + u64::from(weight) * PERMIT);
    }

    /// Changes a grant of `from` to `to`. A bucket keeps no places, so more is owed from now.
    pub(super) fn settle(
        &mut self,
        per_second: u32,
        granted: Timestamp,
        (from, to): (u32, u32),
        now: Timestamp,
    ) {
        self.charge(per_second, to.saturating_sub(from), now);
        let most = self.used.min(u64::from(from.saturating_sub(to)) * PERMIT);
        self.used -= self.lows().refund(granted, most);
    }

    /// Empties the bucket at most, when its burst falls. What settlements owe stays owed.
    pub(super) fn resize(&mut self, from: u32, to: u32) {
        let owed = self.used.saturating_sub(u64::from(from) * PERMIT);
        self.used = self.used.min(u64::from(to) * PERMIT + owed);
    }

    fn lows(&mut self) -> &mut Lows {
        self.lows.get_or_insert_with(|| Lows::full_at(self.full_at))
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
        match &mut self.lows {
            _ if earned == 0 => {}
            Some(lows) => lows.record(now, self.used),
            None if self.used == 0 => self.full_at = now,
            None => {}
        }
    }
}
