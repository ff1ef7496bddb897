//! How long a breaker rejects calls.

use std::time::Duration;

use super::{Breaker, Caller};
use crate::timestamp::{Timestamp, scale};

/// How far a written `break_for` doubles, unless `max_break` is written too.
const MOST_GROWTH: u32 = 8;
/// A default break ends once it has rejected this many calls for each that the latest
/// probe started with.
const REJECTIONS_PER_CALL: u32 = 50;
/// How long a probe in flight holds back the next, where breaks are written. Without
/// a bound, a probe that never ends would keep the breaker from closing.
const STUCK_PROBE: Duration = Duration::from_secs(60);

/// The length of a break after `reopenings` earlier ones, before jitter.
pub(super) fn nominal_length(breaker: &Breaker, reopenings: u32) -> Duration {
    let values = breaker.or_defaults();
    let longest = match (breaker.break_for, breaker.max_break) {
        (Some(first), None) => first.saturating_mul(MOST_GROWTH),
        _ => values.max_break,
    };
    scale(values.break_for, f64::from(reopenings).exp2()).min(longest)
}

/// A span of time that starts again if the clock is replaced.
#[derive(Clone, Copy, Debug)]
pub(super) struct Period {
    pub(super) began: Timestamp,
    pub(super) length: Duration,
}

impl Period {
    pub(super) fn end(&mut self, now: Timestamp) -> Timestamp {
        if self.began.is_from_other_clock(now) {
            self.began = now;
        }
        self.began.plus(self.length)
    }

    /// The rest of it, unless it is over.
    pub(super) fn left(&mut self, now: Timestamp) -> Option<Duration> {
        Some(self.end(now).since(now)).filter(|left| !left.is_zero())
    }
}

/// A time in which calls are rejected.
#[derive(Clone, Copy, Debug)]
pub(super) struct Break {
    pub(super) period: Period,
    /// Its length as it was drawn. The period is shorter if it has ended early.
    pub(super) length: Duration,
    pub(super) can_end_early: bool,
    rejected: u32,
}

impl Break {
    pub(super) fn draw(breaker: &Breaker, reopenings: u32, now: Timestamp, random: f64) -> Self {
        let jitter = breaker.or_defaults().jitter;
        let length = jitter.apply(nominal_length(breaker, reopenings), random);
        let is_default = breaker.break_for.is_none() && breaker.max_break.is_none();
        Self::new(length, is_default, now)
    }

    fn new(length: Duration, can_end_early: bool, began: Timestamp) -> Self {
        Self {
            period: Period { began, length },
            length,
            can_end_early,
            rejected: 0,
        }
    }

    /// The time for which a probe that starts `now` may hold back the next.
    pub(super) fn behind_probe(&self, now: Timestamp) -> Self {
        match self.can_end_early {
            true => Self::new(self.length, true, now),
            false => Self::new(STUCK_PROBE, false, now),
        }
    }

    /// Rejects a call and gives the time left, unless it is over. `width` is that of
    /// the latest probe.
    pub(super) fn reject(
        &mut self,
        caller: Caller,
        width: u32,
        now: Timestamp,
    ) -> Option<Duration> {
        // Not by the time alone: another thread may have read the clock a little earlier.
        if self.rejections_to_come(width) == 0 {
            return None;
        }
        let left = self.period.left(now)?;
        self.rejected += u32::from(self.can_end_early && !caller.waits);
        if self.rejections_to_come(width) == 0 {
            self.period.length = now.since(self.period.began);
        }
        Some(left)
    }

    /// The time left, if it will last beyond `delay`. One that can end early is
    /// expected to go on rejecting calls at the rate that it has so far.
    pub(super) fn outlasts(
        &mut self,
        delay: Duration,
        width: u32,
        now: Timestamp,
    ) -> Option<Duration> {
        let left = self.period.left(now).filter(|&left| left > delay)?;
        // The first rejection alone gives no rate.
        let (seen, to_come) = (
            self.rejected.saturating_sub(1),
            self.rejections_to_come(width),
        );
        let passed = now.since(self.period.began);
        (delay.saturating_mul(seen) <= passed.saturating_mul(to_come)).then_some(left)
    }

    fn rejections_to_come(&self, width: u32) -> u32 {
        (REJECTIONS_PER_CALL.saturating_mul(width)).saturating_sub(self.rejected)
    }
}
