//! The circuit breaker: its settings, its states, and the rules that open it.

mod machine;
mod trips;
mod window;

use std::time::Duration;

pub use machine::BreakerState;
pub(crate) use machine::{Caller, Circuit, Evidence, Rejection, Sample, Ticket, Transition};

use super::backoff::Jitter;
use super::{exceeds, is_zero, not_a_multiple, not_a_share, raised};
use crate::invalid::Problems;
use crate::timestamp::scale;

const BREAK_FOR: Duration = Duration::from_secs(1);
const MAX_BREAK: Duration = Duration::from_secs(8);
/// Half of the five minutes over which a baseline is learned.
const LONGEST_RELATIVE_WINDOW: Duration = Duration::from_secs(150);

settings! {
    /// Stops calling a dependency that is down, and probes it until it is back.
    ///
    /// Only Ok and transient attempts are evidence. By default the breaker opens
    /// only in a real outage: failures have been seen for a second and 20
    /// attempts, three quarters of the last second (or of the last 20 attempts,
    /// if that is more) failed, and so did the last 5.
    ///
    /// ```
    /// use nresilience::{Breaker, Policy};
    /// use std::time::Duration;
    ///
    /// static LEDGER: Policy = Policy::builder()
    ///     .breaker(Breaker::new().consecutive_failures(5).break_for(Duration::from_secs(10)))
    ///     .build();
    /// ```
    pub struct Breaker {
        /// Open after exactly this many failures in a row, in place of the default rule.
        consecutive_failures: u32,
        /// Also open when this share of the `window` failed, in (0, 1].
        failure_ratio: f64,
        /// Also open when the failure rate of the `window` is this multiple of
        /// the dependency's own over five minutes, which counts as at least 5%
        /// and is known after 100 attempts.
        failures_above: f64,
        /// Also open when `slow_ratio` of the `window` took longer than this.
        slow_call: Duration,
        /// As `slow_call`, for this multiple of the dependency's own median over five minutes.
        slow_above: f64,
        /// The share of slow attempts that opens the breaker, in (0, 1]. Default: 0.5.
        slow_ratio: f64,
        /// The attempts that the `window` must hold before a share counts. Default: 20.
        min_calls: u32,
        /// The span over which shares are measured. Default: 30 s.
        window: Duration,
        /// The first break. It doubles at each reopening. Default: 1 s.
        break_for: Duration,
        /// The longest break. Default: 8 s (2 s in the `"http"` preset), or
        /// `break_for` if that is longer.
        max_break: Duration,
        /// How each break is randomised. Default: [`Jitter::Equal`].
        jitter: Jitter,
        /// How many probes may run at once after a break. Default: 1.
        probes: u32,
        /// How many probes must succeed to close the breaker. Default: 2.
        probe_successes: u32,
        /// After the probes, admit a share of calls that grows from 5% to all
        /// over a quarter of the break (1 to 30 s). A failure reopens. Default: off.
        recovery: bool,
    }
}

impl Breaker {
    pub(crate) const fn over(&self, base: &Self) -> Self {
        let mut merged = self.or(base);
        if self.max_break.is_none() {
            merged.max_break = raised(base.max_break, self.break_for);
        }
        if self.slow_call.is_some() || self.slow_above.is_some() {
            (merged.slow_call, merged.slow_above) = (self.slow_call, self.slow_above);
        }
        merged
    }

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

    /// The length of a break after `reopenings` earlier ones, before jitter.
    fn nominal_break(&self, reopenings: u32) -> Duration {
        let doubled = scale(
            self.break_for.unwrap_or(BREAK_FOR),
            f64::from(reopenings).exp2(),
        );
        doubled.min((self.max_break).unwrap_or(MAX_BREAK.max(self.break_for.unwrap_or(BREAK_FOR))))
    }
}
