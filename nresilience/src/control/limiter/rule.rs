//! The settings of a limiter.

use std::time::Duration;

use crate::invalid::Problems;

/// The kind of a limiter, and its limit.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[repr(u8)]
pub(crate) enum Rule {
    Rate { per_second: u32, burst: u32 },
    Window { quota: u32, period: Duration },
    Concurrency { limit: u32 },
    Adaptive { least: u32, most: u32 },
    AdaptiveRate { most: Option<u32> },
}

impl Rule {
    pub(crate) const fn check(&self, problems: &mut Problems) {
        match *self {
            Self::Rate { per_second, .. } => {
                problems.add_if(
                    per_second == 0,
                    "per_second",
                    "a rate of zero admits nothing: give `per_second` at least 1, or use `per_window` for a slower rate",
                );
            }
            Self::Window { quota, period } => {
                problems.add_if(quota == 0, "per_window", "a quota of zero admits nothing: give `per_window` at least 1");
                problems.add_if(period.is_zero(), "per_window", "the period of `per_window` must be above zero");
            }
            Self::Concurrency { limit } => problems.add_if(
                limit == 0,
                "concurrency",
                "a concurrency of zero admits nothing: give `concurrency` at least 1",
            ),
            Self::Adaptive { least, most } => problems.add_if(
                least == 0 || least > most,
                "adaptive_between",
                "an adaptive limit needs a least value of at least 1, and a most that is no smaller",
            ),
            Self::AdaptiveRate { .. } => {}
        }
    }

    /// Checks a `burst` for a limiter of this kind.
    pub(crate) const fn check_burst(&self, burst: u32, problems: &mut Problems) {
        let is_rate = matches!(self, Self::Rate { .. });
        problems.add_if(
            is_rate && burst == 0,
            "burst",
            "a limiter's `burst` must be at least 1",
        );
        problems.add_if(
            !is_rate,
            "burst",
            "only a `per_second` limiter has a `burst`: remove it",
        );
    }

    /// The greatest weight that can ever be granted.
    pub(crate) const fn capacity(&self) -> u32 {
        match *self {
            Self::Rate { burst: most, .. }
            | Self::Window { quota: most, .. }
            | Self::Concurrency { limit: most }
            | Self::Adaptive { most, .. } => most,
            Self::AdaptiveRate { .. } => u32::MAX,
        }
    }

    /// The same kind, with another limit. That of an adaptive kind is the most that it may reach.
    pub(crate) fn with_limit(self, limit: u32) -> Self {
        match self {
            Self::Rate { burst, .. } => Self::Rate {
                per_second: limit,
                burst,
            },
            Self::Window { period, .. } => Self::Window {
                quota: limit,
                period,
            },
            Self::Concurrency { .. } => Self::Concurrency { limit },
            Self::Adaptive { least, .. } => Self::Adaptive {
                least: least.min(limit),
                most: limit,
            },
            Self::AdaptiveRate { .. } => Self::AdaptiveRate { most: Some(limit) },
        }
    }

    /// Whether a permit comes back when its work ends.
    pub(crate) const fn lends(&self) -> bool {
        matches!(self, Self::Concurrency { .. } | Self::Adaptive { .. })
    }

    /// The permits of each second or period, if they are fixed.
    #[cfg(feature = "redis")]
    pub(crate) const fn refill(&self) -> Option<u32> {
        match *self {
            Self::Rate { per_second, .. } => Some(per_second),
            Self::Window { quota, .. } => Some(quota),
            _ => None,
        }
    }

    /// The time in which a rate limiter earns `weight`, on average.
    pub(crate) fn time_to_earn(&self, weight: u64) -> Duration {
        let (period, permits) = match *self {
            Self::Rate { per_second, .. } => (Duration::from_secs(1), per_second),
            Self::Window { quota, period } => (period, quota),
            _ => return Duration::ZERO,
        };
        let nanos = (period.as_nanos().saturating_mul(weight.into())).div_ceil(permits.into());
        u64::try_from(nanos).map_or(Duration::MAX, Duration::from_nanos)
    }
}
