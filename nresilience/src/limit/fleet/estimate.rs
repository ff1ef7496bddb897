//! What this process knows of the fleet's count between the store's answers.

use std::time::Duration;

use super::{RECHECK, Usage};
use crate::control::limiter::Rule;
use crate::limit::queue::Count;
use crate::timestamp::Timestamp;

/// It decides only who asks the store, and when. The store decides who is granted.
pub(in crate::limit) struct Estimate {
    rule: Rule,
    usage: Usage,
    answered: Timestamp,
    /// When the latest waiter to be refused may have its permits.
    refused_until: Timestamp,
    next_ask: Timestamp,
}

impl Estimate {
    pub(super) fn new(rule: Rule) -> Self {
        Self {
            rule,
            usage: Usage::default(),
            answered: Timestamp::LONG_AGO,
            refused_until: Timestamp::LONG_AGO,
            next_ask: Timestamp::LONG_AGO,
        }
    }

    pub(super) fn rule(&self) -> Rule {
        self.rule
    }

    pub(super) fn set_rule(&mut self, rule: Rule) {
        self.rule = rule;
        self.forget_refusal();
    }

    /// There may be more room than at the latest refusal, so the first waiter asks at once.
    pub(super) fn forget_refusal(&mut self) {
        (self.refused_until, self.next_ask) = (Timestamp::LONG_AGO, Timestamp::LONG_AGO);
    }

    pub(super) fn record(&mut self, usage: Usage, now: Timestamp) {
        (self.usage, self.answered) = (usage, now);
    }

    /// A waiter was told to wait. It asks again sooner than a long wait, since permits
    /// may be given back and the store may come or go.
    pub(in crate::limit) fn refuse_for(&mut self, wait: Duration, now: Timestamp) {
        self.refused_until = now.plus(wait);
        self.next_ask = now.plus(wait.min(RECHECK));
    }

    /// The permits of the latest answer that are not back yet, if they come back evenly.
    pub(super) fn used(&self, now: Timestamp) -> u32 {
        let Usage {
            used,
            first_back,
            last_back,
        } = self.usage;
        let left = last_back.saturating_sub(now.since(self.answered));
        let span = last_back.saturating_sub(first_back);
        if left.is_zero() {
            0
        } else if left >= span {
            used
        } else {
            let part = (u128::from(used) * left.as_nanos()).div_ceil(span.as_nanos());
            u32::try_from(part).unwrap_or(used)
        }
    }
}

impl Count for Estimate {
    /// With permits to spare, several ask at once. Otherwise a queue could never move
    /// faster than one a round trip.
    fn next_try(&mut self, assigned: u64, weight: u32, now: Timestamp) -> Option<Duration> {
        let wanted = u64::from(self.used(now)) + assigned + u64::from(weight);
        (assigned == 0 || wanted <= self.rule.capacity().into()).then(|| self.next_ask.since(now))
    }

    fn least_wait(&mut self, ahead: u64, weight: u32, now: Timestamp) -> Option<Duration> {
        if ahead == 0 {
            return Some(Duration::ZERO);
        }
        let total = ahead + u64::from(weight);
        let refill = match self.rule {
            Rule::Window { quota, period } => {
                period.saturating_mul(u32::try_from((total - 1) / u64::from(quota)).ok()?)
            }
            rule => {
                let wanted = total + u64::from(self.used(now).saturating_sub(1));
                rule.time_to_earn(wanted.saturating_sub(rule.capacity().into()))
            }
        };
        Some(refill.max(self.refused_until.since(now)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn permits_come_back_evenly_from_the_first_to_the_last() {
        let (period, secs) = (Duration::from_secs(60), Duration::from_secs);
        for (first, last, expected) in [
            (0, 40, [80, 60, 40, 20, 0]),
            (20, 40, [80, 80, 80, 40, 0]),
            (30, 30, [80, 80, 80, 0, 0]),
        ] {
            let mut estimate = Estimate::new(Rule::Window { quota: 100, period });
            let usage = Usage {
                used: 80,
                first_back: secs(first),
                last_back: secs(last),
            };
            estimate.record(usage, Timestamp(0));
            let used = [0, 10, 20, 30, 40].map(|at| estimate.used(Timestamp(0).plus(secs(at))));
            assert_eq!(used, expected);
        }
    }
}
