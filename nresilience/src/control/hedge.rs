//! When to start a second copy of a slow attempt, and how often.

use std::time::Duration;

use super::latency::Estimate;
use super::share::Spacer;
use super::{is_zero, not_an_upper_quantile};
use crate::invalid::Problems;
use crate::timestamp::Timestamp;

settings! {
    /// Starts another attempt beside one that has run longer than is usual.
    /// The first to succeed wins, and the others are dropped.
    ///
    /// Each hedge counts as an attempt and spends a token of the retry budget.
    /// None starts until 20 attempts have succeeded, or while the breaker is
    /// halfway to opening.
    ///
    /// ```
    /// use nresilience::{Hedge, Policy};
    ///
    /// static SEARCH: Policy = Policy::http().hedge(Hedge::new().quantile(0.9)).build();
    /// ```
    pub struct Hedge {
        /// Hedge after this quantile of the live latency, in [0.5, 1). Default: 0.95.
        quantile: f64,
        /// The most copies in flight, the first included; at least 2. More than 64
        /// count as 64. Default: 2.
        max_concurrent: u32,
        /// Never hedge sooner than this. Default: 10 ms.
        min_delay: Duration,
        /// How far back latency is measured. Default: 30 s.
        window: Duration,
    }
}

impl Hedge {
    pub(crate) const fn over(&self, base: &Self) -> Self {
        self.or(base)
    }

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
        self.max_concurrent.unwrap_or(2).min(64)
    }

    pub(crate) fn measured_over(&self) -> Duration {
        self.window.unwrap_or(Duration::from_secs(30))
    }

    /// How long an attempt runs before a hedge is due, once the estimate is warm.
    pub(crate) fn delay(&self, estimate: &mut Estimate, now: Timestamp) -> Option<Duration> {
        let usual = estimate.quantile(self.quantile.unwrap_or(0.95), self.measured_over(), now)?;
        Some(usual.max(self.min_delay.unwrap_or(Duration::from_millis(10))))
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
