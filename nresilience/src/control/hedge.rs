//! When to start a second copy of a slow attempt, and how often.

use std::time::Duration;

use super::latency::Estimate;
use super::share::Spacer;
use super::{is_zero, not_an_upper_quantile};
use crate::invalid::Problems;
use crate::settings::Hedge;
use crate::timestamp::Timestamp;

impl Hedge {
    pub(crate) const fn check(&self, problems: &mut Problems) {
        problems.add_if(
            not_an_upper_quantile(self.quantile),
            "hedge.quantile",
            "hedge `quantile` must be at least 0.5 and below 1, such as 0.95",
        );
        problems.add_if(
            matches!(self.max_concurrent, Some(0 | 1)),
            "hedge.max_concurrent",
            "hedge `max_concurrent` counts the first attempt too, so it must be at least 2",
        );
        problems.add_if(
            is_zero(self.window),
            "hedge.window",
            "hedge `window` must be above zero, such as 30 seconds",
        );
    }

    pub(crate) fn most_copies(&self) -> u32 {
        self.or_defaults().max_concurrent
    }

    pub(crate) fn measured_over(&self) -> Duration {
        self.or_defaults().window
    }

    /// How long an attempt runs before a hedge is due, once the estimate is warm.
    pub(crate) fn delay(&self, estimate: &mut Estimate, now: Timestamp) -> Option<Duration> {
        let values = self.or_defaults();
        let usual = estimate.quantile(values.quantile, values.window, now)?;
        Some(usual.max(values.min_delay))
    }
}

const REVIEW: Duration = Duration::from_secs(60);
/// Hedges are worth their load if one in this many wins.
const ONE_WIN_IN: u32 = 20;
/// The least share that starts, so that there is still something to learn from.
const LEAST_SHARE: f64 = 1.0 / 16.0;

/// The share of due hedges that start. It halves after each minute in which
/// under 5% won, and grows by an eighth after any other.
#[derive(Debug)]
pub(crate) struct HedgeRate {
    share: f64,
    spacer: Spacer,
    started: u32,
    won: u32,
    reviewed: Timestamp,
}

impl HedgeRate {
    pub(crate) const fn new() -> Self {
        Self {
            share: 1.0,
            spacer: Spacer::new(),
            started: 0,
            won: 0,
            reviewed: Timestamp::NEVER,
        }
    }

    pub(crate) fn admits(&mut self, now: Timestamp) -> bool {
        if self.reviewed.is_from_other_clock(now) {
            self.reviewed = now;
        }
        if now.since(self.reviewed) >= REVIEW {
            self.review(now);
        }
        self.spacer.admits(self.share)
    }

    fn review(&mut self, now: Timestamp) {
        self.share = if self.won.saturating_mul(ONE_WIN_IN) >= self.started {
            (self.share + 0.125).min(1.0)
        } else if self.started >= ONE_WIN_IN {
            (self.share / 2.0).max(LEAST_SHARE)
        } else {
            // Too few to tell: keep counting.
            return;
        };
        (self.started, self.won, self.reviewed) = (0, 0, now);
    }

    pub(crate) fn started(&mut self) {
        self.started = self.started.saturating_add(1);
    }

    pub(crate) fn won(&mut self) {
        self.won = self.won.saturating_add(1);
    }
}
