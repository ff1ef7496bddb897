//! A limit on work in flight, fixed or following the latency.

use std::time::Duration;

use super::Rule;
use crate::control::latency::{BASELINE, Estimate};
use crate::moment::Moment;

const FIRST_LIMIT: u32 = 20;

#[derive(Debug)]
pub(super) struct Concurrency {
    held: u32,
    /// What an adaptive limit has moved to.
    adapted: Option<u32>,
    round: Round,
    usual: Estimate,
}

/// One limit's worth of calls.
#[derive(Debug)]
struct Round {
    calls: u32,
    fastest: Duration,
    reached_limit: bool,
}

impl Round {
    const NEW: Self = Self {
        calls: 0,
        fastest: Duration::MAX,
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
        }
    }

    pub(super) fn held(&self) -> u32 {
        self.held
    }

    pub(super) fn limit(&self, rule: &Rule) -> u32 {
        match *rule {
            Rule::Adaptive { least, most } => {
                self.adapted.unwrap_or(FIRST_LIMIT).clamp(least, most)
            }
            _ => rule.capacity(),
        }
    }

    pub(super) fn take(&mut self, rule: &Rule, weight: u32) -> bool {
        let free = self.limit(rule).saturating_sub(self.held);
        self.round.reached_limit |= weight >= free;
        // Work heavier than a lowered limit runs alone, or the limit could never rise for it.
        let granted = weight <= free || self.held == 0;
        if granted {
            self.held += weight;
        }
        granted
    }

    pub(super) fn release(&mut self, weight: u32) {
        self.held = self.held.saturating_sub(weight);
    }

    /// If even the fastest call of a round was slow, the dependency is queueing.
    pub(super) fn adapt(&mut self, least: u32, most: u32, latency: Duration, now: Moment) {
        self.usual.record(latency, BASELINE, now);
        self.round.calls += 1;
        self.round.fastest = self.round.fastest.min(latency);
        let limit = self.limit(&Rule::Adaptive { least, most });
        if self.round.calls < limit {
            return;
        }
        let round = std::mem::replace(&mut self.round, Round::NEW);
        let unloaded = self.usual.quantile(0.1, BASELINE, now);
        self.adapted = Some(
            if unloaded.is_some_and(|unloaded| round.fastest > unloaded.saturating_mul(2)) {
                limit - limit.div_ceil(10)
            } else {
                limit.saturating_add(round.reached_limit.into())
            },
        );
    }
}
