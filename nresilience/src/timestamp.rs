//! Points in time, in eight bytes, with arithmetic that cannot overflow.

use std::time::Duration;

/// Nanoseconds from an arbitrary origin. Signed, because a paused clock may
/// stand before the origin. Sums saturate at [`Timestamp::NEVER`].
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub(crate) struct Timestamp(pub(crate) i64);

/// A step back of more than this is another clock, as when one static serves
/// tests with separate paused clocks. Less is threads taking a lock out of order.
const OTHER_CLOCK: Duration = Duration::from_secs(1);

/// `duration` in nanoseconds, saturated.
#[inline]
pub(crate) const fn nanos(duration: Duration) -> i64 {
    const SECOND: i64 = 1_000_000_000;
    if duration.as_secs() < (i64::MAX / SECOND) as u64 {
        duration.as_secs() as i64 * SECOND + duration.subsec_nanos() as i64
    } else {
        i64::MAX
    }
}

/// `duration * factor`, saturated.
pub(crate) fn scale(duration: Duration, factor: f64) -> Duration {
    let scaled = (duration.as_nanos() as f64 * factor).round();
    if scaled >= i64::MAX as f64 {
        Duration::MAX
    } else {
        // Zero times infinity is NaN, which converts to zero.
        Duration::from_nanos(scaled as u64)
    }
}

impl Timestamp {
    pub(crate) const NEVER: Self = Self(i64::MAX);
    pub(crate) const LONG_AGO: Self = Self(i64::MIN);

    #[inline]
    pub(crate) const fn plus(self, duration: Duration) -> Self {
        self.plus_nanos(nanos(duration))
    }

    #[inline]
    pub(crate) const fn plus_nanos(self, nanos: i64) -> Self {
        match self.0.checked_add(nanos) {
            Some(sum) if nanos != i64::MAX => Self(sum),
            _ => Self::NEVER,
        }
    }

    /// The time from `earlier` to `self`: zero if that is negative, and
    /// [`Duration::MAX`] if `self` never comes.
    pub(crate) fn since(self, earlier: Self) -> Duration {
        if self == Self::NEVER {
            return Duration::MAX;
        }
        Duration::from_nanos(self.0.saturating_sub(earlier.0).max(0).unsigned_abs())
    }

    /// Whether `now` is so far before `self` that the clock must have been replaced.
    pub(crate) fn is_from_other_clock(self, now: Self) -> bool {
        self.since(now) > OTHER_CLOCK
    }

    /// Moves up to `now` and gives the time that passed, none if time ran backwards.
    pub(crate) fn catch_up(&mut self, now: Self) -> Duration {
        let passed = now.since(*self);
        if now > *self || self.is_from_other_clock(now) {
            *self = now;
        }
        passed
    }
}
