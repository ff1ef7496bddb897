//! What each kind of limiter counts.
//!
//! governor's limiters cannot be built in a `static`, run on their own clock
//! unless given another, and cannot take a permit back, which granting several
//! limiters all or none needs. tokio's `Semaphore` cannot shrink below the
//! permits that are out, which the adaptive limit needs. So the counting is here.

mod concurrency;
mod lows;
mod pace;
mod rate;
mod rule;
mod window;

use std::time::Duration;

use concurrency::Concurrency;
pub(crate) use concurrency::Timing;
use pace::Pace;
use rate::Rate;
pub(crate) use rule::Rule;
use window::SlidingWindow;

use crate::timestamp::{Timestamp, nanos};
use crate::{Verdict, VerdictKind};

/// How far ahead refused callers are spread. It is the default `max_delay`,
/// which caps their pushback anyway.
pub(crate) const HORIZON: Duration = Duration::from_secs(30);

/// No permit now.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shortage {
    /// The time until there is one, where that is known.
    pub(crate) wait: Option<Duration>,
}

/// The state of a limiter. Its [`Rule`] says which part is in use.
#[derive(Debug)]
pub(crate) struct Meter {
    pub(crate) rate: Rate,
    window: SlidingWindow,
    concurrency: Concurrency,
    pace: Pace,
    /// The time that the latest refused caller was told to return at.
    promised: Timestamp,
    latest_use: Timestamp,
}

impl Meter {
    /// One that `reserves` allocates all that it needs at its first grant.
    pub(crate) const fn new(reserves: bool) -> Self {
        Self {
            rate: Rate::new(),
            window: SlidingWindow::new(reserves),
            concurrency: Concurrency::new(),
            pace: Pace::new(),
            promised: Timestamp::LONG_AGO,
            latest_use: Timestamp::LONG_AGO,
        }
    }

    /// Takes `weight`, which is at most the rule's capacity.
    pub(crate) fn take(
        &mut self,
        rule: &Rule,
        weight: u32,
        now: Timestamp,
    ) -> Result<(), Shortage> {
        if self.latest_use.is_from_other_clock(now) {
            self.promised = Timestamp::LONG_AGO;
        }
        self.latest_use.catch_up(now);
        let wait = match *rule {
            Rule::Rate { per_second, burst } => {
                let taken = self.rate.take(per_second, burst, weight, now);
                if self.rate.overflowed() {
                    // Permits went to waste, so the callers they were promised to are gone.
                    self.promised = Timestamp::LONG_AGO;
                }
                taken
            }
            Rule::Window { quota, period } => self.window.take(quota, period, weight, now),
            Rule::AdaptiveRate { most } => self.pace.take(most, weight, now),
            Rule::Concurrency { .. } | Rule::Adaptive { .. } => {
                return self
                    .concurrency
                    .take(rule, weight)
                    .then_some(())
                    .ok_or(Shortage { wait: None });
            }
        };
        wait.map_err(|wait| Shortage { wait: Some(wait) })
    }

    /// The least time until `weight` can be taken after `ahead`, if each is taken as soon
    /// as it can be. `None` if that takes a release.
    pub(crate) fn wait(
        &mut self,
        rule: &Rule,
        ahead: u64,
        weight: u32,
        now: Timestamp,
    ) -> Option<Duration> {
        let total = ahead + u64::from(weight);
        match *rule {
            Rule::Rate { per_second, burst } => Some(self.rate.wait(per_second, burst, total, now)),
            Rule::Window { quota, period } => Some(self.window.wait(quota, period, total, now)),
            Rule::AdaptiveRate { most } => Some(self.pace.wait(most, ahead, now)),
            Rule::Concurrency { .. } | Rule::Adaptive { .. } => {
                (self.concurrency.has_room(rule, ahead, weight)).then_some(Duration::ZERO)
            }
        }
    }

    /// The pushback for a refused caller whose permit is `wait` away. Each gets
    /// a later permit than the one before, so that they do not all return for one.
    /// None is kept for a caller whose `deadline` comes first.
    pub(crate) fn promise(
        &mut self,
        rule: &Rule,
        weight: u32,
        wait: Duration,
        deadline: Timestamp,
        now: Timestamp,
        random: f64,
    ) -> Duration {
        let time_to_earn = match *rule {
            Rule::AdaptiveRate { most } => (self.pace.rate(most)).map_or(Duration::ZERO, |rate| {
                Duration::from_secs_f64(f64::from(weight) / rate)
            }),
            _ => rule.time_to_earn(weight.into()),
        };
        let turn = self.promised.plus(time_to_earn).since(now).max(wait);
        if turn > wait.max(HORIZON) {
            return wait.saturating_add(HORIZON.saturating_sub(wait).mul_f64(random));
        }
        if now.plus(turn) < deadline {
            self.promised = now.plus(turn);
        }
        turn
    }

    /// Undoes a [`take`](Self::take) at `granted`, whose permit was never used.
    pub(crate) fn give_back(
        &mut self,
        rule: &Rule,
        weight: u32,
        granted: Timestamp,
        now: Timestamp,
    ) {
        match rule {
            Rule::Rate { .. } => self.rate.give_back(weight),
            Rule::AdaptiveRate { .. } => self.pace.give_back(weight),
            Rule::Window { .. } => self.settle(rule, granted, (weight, 0), now),
            Rule::Concurrency { .. } | Rule::Adaptive { .. } => {
                self.concurrency.settle((weight, 0))
            }
        }
    }

    /// Changes the grant that was made at `granted` from one weight to another.
    pub(crate) fn settle(
        &mut self,
        rule: &Rule,
        granted: Timestamp,
        weights: (u32, u32),
        now: Timestamp,
    ) {
        match *rule {
            Rule::Rate { per_second, .. } => self.rate.settle(per_second, granted, weights, now),
            Rule::Window { period, .. } => self.window.settle(period, granted, weights, now),
            Rule::AdaptiveRate { most } => {
                self.pace.used(most, now);
                self.pace.owe(f64::from(weights.1) - f64::from(weights.0));
            }
            Rule::Concurrency { .. } | Rule::Adaptive { .. } => self.concurrency.settle(weights),
        }
        // The callers that were promised a later permit would leave the refund unused.
        let refund = rule.time_to_earn(weights.0.saturating_sub(weights.1).into());
        self.promised = Timestamp(self.promised.0.saturating_sub(nanos(refund)));
    }

    /// The limit is about to change. The meter must be up to date.
    pub(crate) fn change(&mut self, from: &Rule, to: &Rule) {
        if let Rule::Rate { .. } = from {
            self.rate.resize(from.capacity(), to.capacity());
        }
        self.promised = Timestamp::LONG_AGO;
    }

    /// Tells an adaptive rate what became of a permit of `weight`.
    pub(crate) fn hear(
        &mut self,
        verdict: Verdict,
        weight: u32,
        granted: Timestamp,
        now: Timestamp,
    ) {
        match verdict.kind() {
            VerdictKind::Throttled if !verdict.is_self_imposed() => {
                (self.pace).throttled(weight, granted, verdict.retry_after().is_some(), now);
            }
            VerdictKind::Ok | VerdictKind::Permanent => self.pace.answered(),
            VerdictKind::Throttled | VerdictKind::Transient => {}
        }
    }

    /// Tells an adaptive limiter how long the work under a permit took.
    pub(crate) fn observe(&mut self, rule: &Rule, timing: Timing) {
        if let Rule::Adaptive { least, most } = *rule {
            self.concurrency.adapt(least, most, timing);
        }
    }

    /// The weight that could be granted at once with nothing in use, and how much of it is in use.
    pub(crate) fn reading(&mut self, rule: &Rule, now: Timestamp) -> (u32, u32) {
        match *rule {
            Rule::Rate { per_second, burst } => (burst, self.rate.used(per_second, now)),
            Rule::Window { quota, period } => (quota, self.window.used(period, now)),
            Rule::AdaptiveRate { most } => {
                let used = self.pace.used(most, now);
                (self.per_second(rule).unwrap_or(u32::MAX), used)
            }
            _ => (self.concurrency.limit(rule), self.concurrency.held()),
        }
    }

    /// The permits of a second, for a rate that is set or has been found.
    pub(crate) fn per_second(&self, rule: &Rule) -> Option<u32> {
        match *rule {
            Rule::Rate { per_second, .. } => Some(per_second),
            Rule::AdaptiveRate { most } => self.pace.rate(most).map(|rate| rate.ceil() as u32),
            _ => None,
        }
    }

    /// Whether it has learned something of its dependency.
    pub(crate) fn has_adapted(&self) -> bool {
        self.pace.has_found_a_rate() || self.concurrency.has_adapted()
    }
}
