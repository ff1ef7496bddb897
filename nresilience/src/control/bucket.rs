//! The tokens of a retry budget.

use std::time::Duration;

use crate::Budget;
use crate::timestamp::{Timestamp, scale};

/// Absorbs rounding, so that ten deposits of 0.6 buy six retries.
const EPSILON: f64 = 1e-9;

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
