//! The delay between attempts.

use std::time::Duration;

use super::is_zero;
use crate::invalid::Problems;
use crate::settings::{Backoff, Jitter, exceeds};
use crate::timestamp::scale;
use crate::{Verdict, VerdictKind};

/// How long a call with no deadline waits for a server, unless `max_delay` is written.
const LONGEST_PUSHBACK: Duration = Duration::from_secs(300);

/// A measured base is at most this many times longer, or shorter, than the written one.
const MEASURED_RANGE: u32 = 10;

impl Jitter {
    pub(crate) fn apply(self, wait: Duration, random: f64) -> Duration {
        let share = match self {
            Self::Full => random,
            Self::Equal => 0.5 + random / 2.0,
            Self::None => return wait,
        };
        scale(wait, share).min(wait)
    }
}

impl Backoff {
    pub(crate) const fn check(&self, problems: &mut Problems) {
        problems.add_if(
            matches!(self.factor, Some(factor) if !(factor >= 1.0 && factor.is_finite())),
            "backoff.factor",
            "backoff `factor` must be a finite number of at least 1; 1 keeps the delay constant",
        );
        problems.add_if(
            matches!(self.latency_multiple, Some(multiple) if !(multiple > 0.0 && multiple.is_finite())),
            "backoff.latency_multiple",
            "backoff `latency_multiple` must be a finite number above 0; 2 waits for twice the median latency",
        );
        problems.add_if(
            exceeds(self.transient_base, self.max_delay),
            "backoff.transient_base",
            "backoff `transient_base` is above `max_delay`: lower it, or raise `max_delay`",
        );
        problems.add_if(
            exceeds(self.throttled_base, self.max_delay),
            "backoff.throttled_base",
            "backoff `throttled_base` is above `max_delay`: lower it, or raise `max_delay`",
        );
        problems.add_if(
            is_zero(self.max_delay),
            "backoff.max_delay",
            "backoff `max_delay` must be above zero; for no delay, turn `backoff` off",
        );
        problems.add_if(
            self.custom.is_some() && self.shapes_the_curve(),
            "backoff.custom",
            "backoff `custom` replaces the curve: remove `transient_base`, `throttled_base`, `factor` and `latency_multiple`",
        );
    }

    /// The delays after each of a run of transient failures, for a loop of your own. They
    /// are capped and jittered as a call's are, and never end. Nothing measures such a loop,
    /// so they start from `transient_base` even if there is a `latency_multiple`.
    ///
    /// ```
    /// use nresilience::{Backoff, Jitter};
    ///
    /// let delays = Backoff::new().jitter(Jitter::None).delays();
    /// let millis: Vec<_> = delays.take(4).map(|delay| delay.as_millis()).collect();
    /// assert_eq!(millis, [100, 200, 400, 800]);
    /// ```
    ///
    /// # Panics
    ///
    /// If the settings are invalid, as [`build`](crate::PolicyBuilder::build) does.
    #[track_caller]
    pub const fn delays(self) -> Delays {
        let mut problems = Problems::new();
        self.check(&mut problems);
        problems.refuse(None);
        Delays {
            backoff: self.over(&Self::new()),
            failures: 0,
        }
    }

    /// The longest pushback of a server that a call with no deadline waits out.
    pub(crate) fn longest_pushback(&self) -> Duration {
        self.max_delay.unwrap_or(LONGEST_PUSHBACK)
    }

    /// This backoff, for a dependency with this median latency.
    pub(crate) fn at_latency(mut self, median: Duration) -> Self {
        if let Some(multiple) = self.latency_multiple {
            let written = self.or_defaults().transient_base;
            let (least, most) = (
                written / MEASURED_RANGE,
                written.saturating_mul(MEASURED_RANGE),
            );
            self.transient_base = Some(scale(median, multiple).clamp(least, most));
        }
        self
    }

    /// The delay after attempt number `attempt` ended in `verdict`.
    pub(crate) fn delay(&self, attempt: u32, verdict: Verdict, random: f64) -> Duration {
        match verdict.retry_after() {
            Some(pushback) if verdict.is_self_imposed() => return pushback.min(self.cap()),
            // An early retry would only earn another 429.
            Some(pushback) => return pushback,
            None => {}
        }
        let (curve, jitter) = match self.custom {
            Some(custom) => (
                custom(attempt, verdict),
                self.jitter.unwrap_or(Jitter::None),
            ),
            None => (
                self.exponential(attempt, verdict),
                self.or_defaults().jitter,
            ),
        };
        jitter.apply(curve.min(self.cap()), random)
    }

    fn exponential(&self, attempt: u32, verdict: Verdict) -> Duration {
        let values = self.or_defaults();
        let base = match verdict.kind() {
            VerdictKind::Throttled => values.throttled_base,
            _ => values.transient_base,
        };
        let steps = i32::try_from(attempt.saturating_sub(1)).unwrap_or(i32::MAX);
        scale(base, values.factor.powi(steps))
    }
}

/// The endless iterator of [`Backoff::delays`].
#[derive(Clone, Debug)]
#[must_use = "iterators do nothing unless consumed"]
pub struct Delays {
    backoff: Backoff,
    failures: u32,
}

impl Iterator for Delays {
    type Item = Duration;

    fn next(&mut self) -> Option<Duration> {
        self.failures = self.failures.saturating_add(1);
        Some((self.backoff).delay(self.failures, Verdict::TRANSIENT, fastrand::f64()))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (usize::MAX, None)
    }
}

impl std::iter::FusedIterator for Delays {}
