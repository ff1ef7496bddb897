//! The retry budget: a token bucket that successes fill and retries drain.

use std::time::Duration;

use super::not_a_share;
use crate::invalid::Problems;
use crate::timestamp::{Timestamp, scale};

/// Absorbs rounding, so that ten deposits of 0.6 buy six retries.
const EPSILON: f64 = 1e-9;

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

/// The state of a budget. It counts what is missing, so that a full bucket is
/// the same for all settings.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bucket {
    missing: f64,
    updated: Timestamp,
}

/// The budget has no token for this retry.
pub(crate) struct Empty {
    /// When the floor rate will have accrued it, if ever.
    pub(crate) retry_after: Option<Duration>,
}

impl Bucket {
    pub(crate) const FULL: Self = Self {
        missing: 0.0,
        updated: Timestamp::LONG_AGO,
    };

    pub(crate) fn is_full(&self) -> bool {
        self.missing == 0.0
    }

    /// The tokens in the bucket at `now`.
    pub(crate) fn tokens(&mut self, budget: &Budget, now: Timestamp) -> f64 {
        self.missing = self.missing.min(budget.capacity());
        let accrued = self.updated.catch_up(now).as_secs_f64() * budget.floor();
        self.add(accrued);
        budget.capacity() - self.missing
    }

    pub(crate) fn deposit(&mut self, budget: &Budget, now: Timestamp) {
        self.tokens(budget, now);
        self.add(budget.deposit());
    }

    /// Takes one token. Sheddable work must leave half the capacity behind.
    pub(crate) fn spend(
        &mut self,
        budget: &Budget,
        now: Timestamp,
        sheddable: bool,
    ) -> Result<(), Empty> {
        let needed = 1.0
            + if sheddable {
                budget.capacity() / 2.0
            } else {
                0.0
            };
        let short = needed - self.tokens(budget, now);
        if short <= EPSILON {
            self.missing += 1.0;
            return Ok(());
        }
        let accrues = budget.floor() > 0.0 && needed <= budget.capacity();
        let retry_after = accrues.then(|| scale(Duration::from_secs(1), short / budget.floor()));
        Err(Empty { retry_after })
    }

    /// Returns the token of a retry or hedge that never reached the dependency.
    pub(crate) fn refund(&mut self) {
        self.add(1.0);
    }

    fn add(&mut self, tokens: f64) {
        let missing = self.missing - tokens;
        self.missing = if missing > EPSILON { missing } else { 0.0 };
    }
}
