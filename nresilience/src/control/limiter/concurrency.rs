//! A limit on work in flight, fixed or following the latency.

use std::time::Duration;

use super::Rule;
use crate::control::latency::{BASELINE, Estimate};
use crate::timestamp::Timestamp;

const FIRST_LIMIT: u32 = 20;

#[derive(Debug)]
pub(super) struct Concurrency {
    held: u64,
    /// What an adaptive limit has moved to.
    adapted: Option<u32>,
    round: Round,
    usual: Estimate,
    slowdown: Option<Slowdown>,
}

/// How long the work under a permit took.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Timing {
    pub(crate) latency: Duration,
    pub(crate) timed_out: bool,
    pub(crate) ended: Timestamp,
}

/// The dependency answered slowly even at the least limit, so it is not this
/// process that slows it, and holding back only refuses calls that would succeed.
#[derive(Debug)]
struct Slowdown {
    /// A fast call at the least limit. It is measured nowhere else, so a
    /// queue of this limiter's own making can never raise it.
    latency: Duration,
    measured: Timestamp,
    /// Whether no round since has been slow even by this measure.
    regrowing: bool,
}

/// One limit's worth of calls.
#[derive(Debug)]
struct Round {
    calls: u32,
    timeouts: u32,
    fastest: Duration,
    total: Duration,
    reached_limit: bool,
}

impl Round {
    const NEW: Self = Self {
        calls: 0,
        timeouts: 0,
        fastest: Duration::MAX,
        total: Duration::ZERO,
        reached_limit: false,
    };
}

impl Concurrency {
    pub(super) const fn new() -> Self {
        Self {
            held: 0,
            adapted: None,
            round: Round::NEW,
            usual: Estimate::new(),
            slowdown: None,
        }
    }

    pub(super) fn held(&self) -> u32 {
        u32::try_from(self.held).unwrap_or(u32::MAX)
    }

    pub(super) fn has_adapted(&self) -> bool {
        self.adapted.is_some()
    }

    pub(super) fn limit(&self, rule: &Rule) -> u32 {
        match *rule {
            Rule::Adaptive { least, most } => {
                self.adapted.unwrap_or(FIRST_LIMIT).clamp(least, most)
            }
            _ => rule.capacity(),
        }
    }

    /// Whether `weight` fits beside what is held and `ahead`.
    pub(super) fn has_room(&mut self, rule: &Rule, ahead: u64, weight: u32) -> bool {
        let taken = self.held + ahead;
        let free = u64::from(self.limit(rule)).saturating_sub(taken);
        self.round.reached_limit |= u64::from(weight) >= free;
        // Work heavier than a lowered limit runs alone, or the limit could never rise for it.
        u64::from(weight) <= free || taken == 0
    }

    pub(super) fn take(&mut self, rule: &Rule, weight: u32) -> bool {
        let granted = self.has_room(rule, 0, weight);
        if granted {
            self.held += u64::from(weight);
        }
        granted
    }

    /// Changes a grant of `from` to `to`, even if that is above the limit.
    pub(super) fn settle(&mut self, (from, to): (u32, u32)) {
        self.held = (self.held + u64::from(to)).saturating_sub(from.into());
    }

    pub(super) fn adapt(&mut self, least: u32, most: u32, timing: Timing) {
        self.usual.record(timing.latency, BASELINE, timing.ended);
        self.round.calls += 1;
        self.round.timeouts += u32::from(timing.timed_out);
        self.round.fastest = self.round.fastest.min(timing.latency);
        self.round.total = self.round.total.saturating_add(timing.latency);
        let limit = self.limit(&Rule::Adaptive { least, most });
        if self.round.calls >= limit {
            let round = std::mem::replace(&mut self.round, Round::NEW);
            self.adapted = Some(self.next_limit(&round, limit, least, timing.ended));
        }
    }

    /// If even the fastest call of a round was slow, the dependency is queueing,
    /// unless the limit is already as low as it goes.
    fn next_limit(&mut self, round: &Round, limit: u32, least: u32, now: Timestamp) -> u32 {
        let mean = round.total / round.calls;
        self.slowdown.take_if(|slowdown| {
            mean < slowdown.latency / 2 || now.since(slowdown.measured) > BASELINE
        });
        // A timeout is no measure of a dependency's pace.
        let answered = round.timeouts <= (round.calls - 1) / 2;
        let slowed = self.slowdown.as_ref().filter(|_| answered);
        let unloaded =
            (self.usual.quantile(0.1, BASELINE, now)).max(slowed.map(|slowdown| slowdown.latency));
        if unloaded.is_some_and(|unloaded| round.fastest > unloaded.saturating_mul(2)) {
            if limit > least || !answered {
                if let Some(slowdown) = &mut self.slowdown {
                    slowdown.regrowing = false;
                }
                return limit - limit.div_ceil(10);
            }
            self.slowdown = Some(Slowdown {
                // The fastest of so few may be far below the tenth percentile.
                latency: round.fastest.max(mean / 2),
                measured: now,
                regrowing: true,
            });
        }
        match &self.slowdown {
            _ if !round.reached_limit => limit,
            Some(slowdown) if slowdown.regrowing => limit.saturating_mul(2),
            _ => limit.saturating_add(1),
        }
    }
}
