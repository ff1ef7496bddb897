//! The tokens of a retry budget, and a capacity that grows with the traffic.

use std::time::Duration;

use super::ring::Ring;
use super::stall::Stall;
use crate::Budget;
use crate::timestamp::{Timestamp, scale};

/// Absorbs rounding, so that ten deposits of 0.6 buy six retries.
const EPSILON: f64 = 1e-9;

/// The successes of this span set the capacity. They leave it a slot at a time.
const WINDOW: Duration = Duration::from_secs(10);
const SLOTS: usize = 20;
/// The most capacity that a success adds, so that a generous `fraction` does not
/// save up a flood of retries for the next outage.
const MAX_GROWTH: f64 = 0.1;

// Deposits are sampled so that the window holds about this many, within these intervals.
const SAMPLES: u32 = 128;
const MIN_INTERVAL: u32 = 8;
const MAX_INTERVAL: u32 = 256;

/// The state of a budget.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bucket {
    /// The tokens, less the capacity that the settings alone give. So a new bucket
    /// is the same for all settings.
    surplus: f64,
    updated: Timestamp,
    successes: [u32; SLOTS],
    /// The sum of `successes`.
    recent: u64,
    ring: Ring<SLOTS>,
    pub(crate) stall: Stall,
}

/// What a bucket holds at one moment, and what it could hold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Level {
    pub(crate) tokens: f64,
    pub(crate) capacity: f64,
}

/// The budget has no token for this retry.
#[derive(Debug, PartialEq)]
pub(crate) struct Empty {
    /// When the floor rate will have accrued it, if ever.
    pub(crate) retry_after: Option<Duration>,
}

impl Bucket {
    pub(crate) const FULL: Self = Self {
        surplus: 0.0,
        updated: Timestamp::LONG_AGO,
        successes: [0; SLOTS],
        recent: 0,
        ring: Ring::new(),
        stall: Stall::NONE,
    };

    /// Whether it holds less than a new one.
    pub(crate) const fn is_short(&self) -> bool {
        self.surplus < 0.0
    }

    /// One success in this many should be deposited, on behalf of them all. It is a
    /// power of two, and 1 while the bucket is short or retries time out, when each matters.
    pub(crate) const fn deposit_interval(&self) -> u32 {
        let wanted = self.recent / SAMPLES as u64;
        if self.is_short() || !self.stall.is_quiet() {
            1
        } else if wanted <= MIN_INTERVAL as u64 {
            MIN_INTERVAL
        } else if wanted >= MAX_INTERVAL as u64 {
            MAX_INTERVAL
        } else {
            1 << wanted.ilog2()
        }
    }

    pub(crate) fn level(&mut self, budget: &Budget, now: Timestamp) -> Level {
        self.advance(budget, now);
        Level {
            tokens: budget.capacity() + self.surplus,
            capacity: self.capacity(budget),
        }
    }

    pub(crate) fn deposit(&mut self, budget: &Budget, successes: u32, now: Timestamp) {
        let slot = self.advance(budget, now);
        let counted = successes.min(u32::MAX - self.successes[slot]);
        self.successes[slot] += counted;
        self.recent += u64::from(counted);
        self.stall.record_answer();
        self.add(f64::from(successes) * budget.deposit());
        self.clamp(budget);
    }

    /// Takes one token. Sheddable work must leave half the capacity behind.
    pub(crate) fn spend(
        &mut self,
        budget: &Budget,
        now: Timestamp,
        sheddable: bool,
    ) -> Result<(), Empty> {
        let Level { tokens, capacity } = self.level(budget, now);
        let needed = 1.0 + if sheddable { capacity / 2.0 } else { 0.0 };
        let short = needed - tokens;
        if short <= EPSILON {
            self.add(-1.0);
            return Ok(());
        }
        let accrues = budget.floor() > 0.0 && needed <= capacity;
        let retry_after = accrues.then(|| scale(Duration::from_secs(1), short / budget.floor()));
        Err(Empty { retry_after })
    }

    /// Returns the token of a retry or hedge that never reached the dependency.
    /// What does not fit is dropped before the bucket is next read.
    pub(crate) fn refund(&mut self) {
        self.add(1.0);
    }

    fn capacity(&self, budget: &Budget) -> f64 {
        match budget.burst {
            Some(_) => budget.capacity(),
            None => (self.recent as f64 * budget.deposit().min(MAX_GROWTH)).max(budget.capacity()),
        }
    }

    /// Forgets old successes and accrues the floor. Gives the slot of `now`.
    fn advance(&mut self, budget: &Budget, now: Timestamp) -> usize {
        let slot = self.ring.slide(WINDOW, now, |slot| {
            self.recent -= u64::from(std::mem::take(&mut self.successes[slot]));
        });
        // A reload may have lowered the capacity.
        self.surplus = self.surplus.max(-budget.capacity());
        let passed = self.updated.catch_up(now);
        self.add(passed.as_secs_f64() * budget.floor());
        self.clamp(budget);
        slot
    }

    fn add(&mut self, tokens: f64) {
        let sum = self.surplus + tokens;
        self.surplus = if sum.abs() > EPSILON { sum } else { 0.0 };
    }

    fn clamp(&mut self, budget: &Budget) {
        self.surplus = self.surplus.min(self.capacity(budget) - budget.capacity());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DEFAULT: Budget = Budget::new();

    fn at(millis: u64) -> Timestamp {
        Timestamp(0).plus(Duration::from_millis(millis))
    }

    fn after(budget: &Budget, successes: u32) -> Bucket {
        let mut bucket = Bucket::FULL;
        bucket.deposit(budget, successes, at(0));
        bucket
    }

    fn level(bucket: &mut Bucket, budget: &Budget, millis: u64) -> (f64, f64) {
        let level = bucket.level(budget, at(millis));
        (level.tokens, level.capacity)
    }

    fn spend_all(bucket: &mut Bucket, sheddable: bool) -> usize {
        std::iter::from_fn(|| bucket.spend(&DEFAULT, at(0), sheddable).ok()).count()
    }

    #[test]
    fn the_capacity_is_the_larger_of_the_floors_and_the_recent_deposits() {
        for (budget, successes, capacity) in [
            (DEFAULT, 299, 30.0),
            (DEFAULT, 5000, 500.0),
            (DEFAULT.fraction(1.0), 5000, 500.0),
            (DEFAULT.fraction(0.02), 5000, 100.0),
            (DEFAULT.burst(30), 5000, 30.0),
        ] {
            let mut bucket = after(&budget, successes);
            assert_eq!(level(&mut bucket, &budget, 0), (capacity, capacity));
        }
    }

    #[test]
    fn deposits_count_for_ten_seconds() {
        let mut bucket = after(&DEFAULT, 5000);
        bucket.deposit(&DEFAULT, 1000, at(4000));
        let levels = [9999, 10_000, 13_999, 14_000].map(|now| level(&mut bucket, &DEFAULT, now).0);
        assert_eq!(levels, [600.0, 100.0, 100.0, 30.0]);
    }

    #[test]
    fn growth_gives_no_token_that_was_not_deposited() {
        let mut bucket = after(&DEFAULT, 1000);
        assert_eq!(spend_all(&mut bucket, false), 100);
        bucket.deposit(&DEFAULT, 500, at(0));
        assert_eq!(level(&mut bucket, &DEFAULT, 0), (50.0, 150.0));
    }

    #[test]
    fn sheddable_work_leaves_half_of_the_grown_capacity() {
        let mut bucket = after(&DEFAULT, 2000);
        assert_eq!(spend_all(&mut bucket, true), 100);
        assert_eq!(spend_all(&mut bucket, false), 100);
    }

    #[test]
    fn a_refund_returns_a_token_but_does_not_overfill() {
        let mut bucket = after(&DEFAULT, 1000);
        bucket.spend(&DEFAULT, at(0), false).unwrap();
        for _ in 0..2 {
            bucket.refund();
            assert_eq!(level(&mut bucket, &DEFAULT, 0), (100.0, 100.0));
        }
    }

    #[test]
    fn deposits_are_sampled_by_the_traffic_and_not_at_all_while_it_is_short() {
        let intervals = [0, 2047, 2048, 10_000, u32::MAX]
            .map(|successes| after(&DEFAULT, successes).deposit_interval());
        assert_eq!(intervals, [8, 8, 16, 64, 256]);
        let mut bucket = after(&DEFAULT, 10_000);
        spend_all(&mut bucket, false);
        assert_eq!(bucket.deposit_interval(), 1);
    }
}
