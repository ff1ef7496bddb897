//! The delay between attempts.

use std::time::Duration;

use super::{exceeds, is_zero, or_default, raised};
use crate::invalid::Problems;
use crate::timestamp::scale;
use crate::{Verdict, VerdictKind};

const MAX_DELAY: Duration = Duration::from_secs(30);

/// How a wait is randomised, so that callers do not all return at once.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum Jitter {
    /// Anywhere from zero to the whole wait.
    Full,
    /// From half the wait to the whole.
    Equal,
    /// Exactly the wait.
    None,
}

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

settings! {
    /// The delay between attempts: after attempt `n`, `base * factor^(n-1)`,
    /// capped by `max_delay`, then jittered.
    ///
    /// A [pushback](Verdict::after) replaces the curve and is not jittered.
    ///
    /// ```
    /// use nresilience::{Backoff, Jitter, Policy};
    /// use std::time::Duration;
    ///
    /// // 50 ms, 100 ms, 200 ms.
    /// static CACHE: Policy = Policy::builder()
    ///     .attempts(4)
    ///     .backoff(Backoff::new().transient_base(Duration::from_millis(50)).jitter(Jitter::None))
    ///     .build();
    /// ```
    pub struct Backoff {
        /// The first delay after a transient failure. Default: 100 ms.
        transient_base: Duration,
        /// The first delay after a throttle or a refusal. Default: 1 s.
        throttled_base: Duration,
        /// What each further delay is multiplied by; at least 1. Default: 2.
        factor: f64,
        /// The cap on the curve and on a local refusal's pushback. A server's
        /// pushback is never shortened. Default: 30 s, or a base above that.
        max_delay: Duration,
        /// How delays are randomised. Default: [`Jitter::Full`].
        jitter: Jitter,
        /// A curve of your own, from the number of the failed attempt and its
        /// verdict. It is capped by `max_delay`, and jittered only if `jitter` is set.
        custom: fn(u32, Verdict) -> Duration,
    }
}

impl Backoff {
    pub(crate) const OFF: Self = Self::new().custom(|_, _| Duration::ZERO);

    const fn shapes_the_curve(&self) -> bool {
        self.transient_base.is_some() || self.throttled_base.is_some() || self.factor.is_some()
    }

    pub(crate) const fn over(&self, base: &Self) -> Self {
        let mut merged = self.or(base);
        if self.shapes_the_curve() {
            merged.custom = self.custom;
        }
        if self.max_delay.is_none() {
            let inherited = Some(or_default(base.max_delay, MAX_DELAY));
            merged.max_delay = raised(raised(inherited, self.transient_base), self.throttled_base);
        }
        merged
    }

    pub(crate) const fn check(&self, problems: &mut Problems) {
        problems.add_if(
            matches!(self.factor, Some(factor) if !(factor >= 1.0 && factor.is_finite())),
            "backoff.factor",
            "backoff `factor` must be a finite number of at least 1; 1 keeps the delay constant",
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
            "backoff `custom` replaces the curve: remove `transient_base`, `throttled_base` and `factor`",
        );
    }

    pub(crate) const fn cap(&self) -> Duration {
        or_default(self.max_delay, MAX_DELAY)
    }

    /// The longest pushback of a server that a call with no deadline waits out.
    pub(crate) fn longest_pushback(&self) -> Duration {
        self.cap()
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
            Some(custom) => (custom(attempt, verdict), Jitter::None),
            None => (self.exponential(attempt, verdict), Jitter::Full),
        };
        self.jitter
            .unwrap_or(jitter)
            .apply(curve.min(self.cap()), random)
    }

    fn exponential(&self, attempt: u32, verdict: Verdict) -> Duration {
        let base = match verdict.kind() {
            VerdictKind::Throttled => self.throttled_base.unwrap_or(Duration::from_secs(1)),
            _ => self.transient_base.unwrap_or(Duration::from_millis(100)),
        };
        let steps = i32::try_from(attempt.saturating_sub(1)).unwrap_or(i32::MAX);
        scale(base, self.factor.unwrap_or(2.0).powi(steps))
    }
}
