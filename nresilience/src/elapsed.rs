//! Times within one call.
//!
//! A call keeps its times from its own start, and not as
//! [`Timestamp`](crate::timestamp::Timestamp)s. Turning the clock's reading into one costs a
//! third as much as the reading, and a call that succeeds never needs to.

use std::time::Duration;

use crate::timestamp::nanos;

/// Nanoseconds from the start of a call. Sums saturate at [`Elapsed::NEVER`].
#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) struct Elapsed(u64);

impl Elapsed {
    pub(crate) const START: Self = Self(0);
    pub(crate) const NEVER: Self = Self(u64::MAX);

    /// `duration` after the start.
    #[inline]
    pub(crate) const fn at(duration: Duration) -> Self {
        match nanos(duration) {
            i64::MAX => Self::NEVER,
            nanos => Self(nanos.unsigned_abs()),
        }
    }

    /// The time from the start, unless it never comes.
    #[inline]
    pub(crate) fn duration(self) -> Option<Duration> {
        (self != Self::NEVER).then(|| Duration::from_nanos(self.0))
    }

    pub(crate) const fn plus(self, duration: Duration) -> Self {
        self.then(Self::at(duration))
    }

    /// As long after `self` as `later` is after the start.
    #[inline]
    pub(crate) const fn then(self, later: Self) -> Self {
        Self(self.0.saturating_add(later.0))
    }

    /// The time from `earlier` to `self`: zero if that is negative, and
    /// [`Duration::MAX`] if `self` never comes.
    pub(crate) fn since(self, earlier: Self) -> Duration {
        match self {
            Self::NEVER => Duration::MAX,
            _ => Duration::from_nanos(self.0.saturating_sub(earlier.0)),
        }
    }
}
