//! The circuit breaker: its settings, its states, and the rules that open it.

mod admission;
mod breaks;
mod circuit;
mod probes;
mod state;
#[cfg(test)]
mod tests;
mod trips;
mod window;

use std::time::Duration;

pub(crate) use admission::{Caller, Evidence, Rejection, Ticket, Transition};
pub(crate) use circuit::Circuit;
pub use state::BreakerState;

use super::{is_zero, not_a_multiple, not_a_share};
use crate::invalid::Problems;
use crate::settings::{Breaker, exceeds};

/// Half of the five minutes over which a baseline is learned.
const LONGEST_RELATIVE_WINDOW: Duration = Duration::from_secs(150);

impl Breaker {
    /// Checks what is written here. `merged` also has what is inherited.
    pub(crate) const fn check(&self, merged: &Self, problems: &mut Problems) {
        problems.add_if(
            matches!(self.consecutive_failures, Some(0)),
            "breaker.consecutive_failures",
            "breaker `consecutive_failures` must be at least 1",
        );
        problems.add_if(
            not_a_share(self.failure_ratio),
            "breaker.failure_ratio",
            "breaker `failure_ratio` must be above 0 and at most 1, such as 0.5",
        );
        problems.add_if(
            not_a_multiple(self.failures_above),
            "breaker.failures_above",
            "breaker `failures_above` must be a finite multiple above 1, such as 5",
        );
        problems.add_if(
            is_zero(self.slow_call),
            "breaker.slow_call",
            "breaker `slow_call` must be above zero, or every call is slow",
        );
        problems.add_if(
            not_a_multiple(self.slow_above),
            "breaker.slow_above",
            "breaker `slow_above` must be a finite multiple above 1, such as 3",
        );
        problems.add_if(
            self.slow_call.is_some() && self.slow_above.is_some(),
            "breaker.slow_above",
            "breaker `slow_call` and `slow_above` both say what is slow: keep one",
        );
        problems.add_if(
            not_a_share(self.slow_ratio),
            "breaker.slow_ratio",
            "breaker `slow_ratio` must be above 0 and at most 1, such as 0.5",
        );
        problems.add_if(
            self.slow_ratio.is_some() && !merged.watches_latency(),
            "breaker.slow_ratio",
            "breaker `slow_ratio` does nothing alone: add `slow_call` or `slow_above`",
        );
        self.check_window(merged, problems);
        self.check_break(problems);
    }

    const fn check_window(&self, merged: &Self, problems: &mut Problems) {
        problems.add_if(
            matches!(self.min_calls, Some(0)),
            "breaker.min_calls",
            "breaker `min_calls` must be at least 1",
        );
        problems.add_if(
            self.min_calls.is_some() && !merged.measures_shares(),
            "breaker.min_calls",
            "breaker `min_calls` does nothing alone: add `failure_ratio`, `failures_above`, `slow_call` or `slow_above`",
        );
        problems.add_if(
            is_zero(self.window),
            "breaker.window",
            "breaker `window` must be above zero, such as 30 seconds",
        );
        problems.add_if(
            self.window.is_some() && !merged.measures_shares(),
            "breaker.window",
            "breaker `window` does nothing alone: add `failure_ratio`, `failures_above`, `slow_call` or `slow_above`",
        );
        problems.add_if(
            (merged.failures_above.is_some() || merged.slow_above.is_some())
                && exceeds(self.window, Some(LONGEST_RELATIVE_WINDOW)),
            "breaker.window",
            "breaker `window` must be at most 150 seconds with `failures_above` or `slow_above`, or their five-minute baseline learns the incident before it shows",
        );
    }

    const fn check_break(&self, problems: &mut Problems) {
        problems.add_if(
            is_zero(self.break_for),
            "breaker.break_for",
            "breaker `break_for` must be above zero; for no breaks, turn `breaker` off",
        );
        problems.add_if(
            is_zero(self.max_break),
            "breaker.max_break",
            "breaker `max_break` must be above zero; for no breaks, turn `breaker` off",
        );
        problems.add_if(
            exceeds(self.break_for, self.max_break),
            "breaker.break_for",
            "breaker `break_for` is above `max_break`: lower it, or raise `max_break`",
        );
        problems.add_if(
            matches!(self.probes, Some(0)),
            "breaker.probes",
            "breaker `probes` must be at least 1, or the breaker never closes",
        );
        problems.add_if(
            matches!(self.probe_successes, Some(0)),
            "breaker.probe_successes",
            "breaker `probe_successes` must be at least 1",
        );
    }

    const fn watches_latency(&self) -> bool {
        self.slow_call.is_some() || self.slow_above.is_some()
    }

    /// Whether a rule needs to see every success, even of a healthy dependency.
    pub(crate) const fn measures_shares(&self) -> bool {
        self.failure_ratio.is_some() || self.failures_above.is_some() || self.watches_latency()
    }
}
