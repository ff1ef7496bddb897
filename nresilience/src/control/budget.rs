//! The retry budget: a token bucket that successes fill and retries drain.

use super::not_a_share;
use crate::invalid::Problems;

settings! {
    /// A limit on retries and hedges, as a share of the calls that succeed.
    ///
    /// A token bucket that starts full. A retry or a hedge spends a token; a
    /// first attempt and a retry after a local refusal never do. Retries never
    /// exceed `fraction` times the successes, plus the floor rate, plus one
    /// `burst`: in an outage, 100 calls a second send about 103 attempts.
    ///
    /// ```
    /// use nresilience::{Budget, Policy};
    ///
    /// static SEARCH: Policy = Policy::http().budget(Budget::new().fraction(0.2)).build();
    /// ```
    pub struct Budget {
        /// The tokens that each success deposits, in (0, 1]. Default: 0.1.
        fraction: f64,
        /// The floor: tokens that accrue each second whatever happens. Default: 3.
        min_per_second: f64,
        /// The capacity. Default: ten seconds of the floor, and at least 1.
        burst: u32,
    }
}

impl Budget {
    pub(crate) const fn over(&self, base: &Self) -> Self {
        self.or(base)
    }

    pub(crate) const fn check(&self, problems: &mut Problems) {
        problems.add_if(
            not_a_share(self.fraction),
            "budget.fraction",
            "budget `fraction` must be above 0 and at most 1; 0.1 allows one retry for ten successes",
        );
        problems.add_if(
            matches!(self.min_per_second, Some(floor) if !(floor >= 0.0 && floor.is_finite())),
            "budget.min_per_second",
            "budget `min_per_second` must be a finite number, 0 or more",
        );
        problems.add_if(
            matches!(self.burst, Some(0)),
            "budget.burst",
            "budget `burst` must be at least 1; for no retries, set `attempts` to 1",
        );
    }

    pub(crate) fn deposit(&self) -> f64 {
        self.fraction.unwrap_or(0.1)
    }

    pub(crate) fn floor(&self) -> f64 {
        self.min_per_second.unwrap_or(3.0)
    }

    pub(crate) fn capacity(&self) -> f64 {
        match self.burst {
            Some(burst) => burst.into(),
            None => (self.floor() * 10.0).clamp(1.0, u32::MAX.into()),
        }
    }
}
