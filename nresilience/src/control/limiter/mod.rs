//! What each kind of limiter counts.
//!
//! governor's limiters cannot be built in a `static`, run on their own clock
//! unless given another, and cannot take a permit back, which granting several
//! limiters all or none needs. tokio's `Semaphore` cannot shrink below the
//! permits that are out, which the adaptive limit needs. So the counting is here.

mod concurrency;
mod rate;
mod window;

use std::time::Duration;

use concurrency::Concurrency;
pub(crate) use concurrency::Timing;
use rate::Rate;
use window::SlidingWindow;

use crate::invalid::Problems;
use crate::timestamp::Timestamp;

/// How far ahead refused callers are spread. It is the default `max_delay`,
/// which caps their pushback anyway.
pub(crate) const HORIZON: Duration = Duration::from_secs(30);

/// The settings of a limiter.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Rule {
    Rate { per_second: u32, burst: u32 },
    Window { quota: u32, period: Duration },
    Concurrency { limit: u32 },
    Adaptive { least: u32, most: u32 },
}

impl Rule {
    pub(crate) const fn check(&self, problems: &mut Problems) {
        match *self {
            Self::Rate { per_second, burst } => {
                problems.add_if(
                    per_second == 0,
                    "per_second",
                    "a rate of zero admits nothing: give `per_second` at least 1, or use `per_window` for a slower rate",
                );
                problems.add_if(burst == 0 && per_second > 0, "burst", "a limiter's `burst` must be at least 1");
            }
            Self::Window { quota, period } => {
                problems.add_if(quota == 0, "per_window", "a quota of zero admits nothing: give `per_window` at least 1");
                problems.add_if(period.is_zero(), "per_window", "the period of `per_window` must be above zero");
            }
            Self::Concurrency { limit } => problems.add_if(
                limit == 0,
                "concurrency",
                "a concurrency of zero admits nothing: give `concurrency` at least 1",
            ),
            Self::Adaptive { least, most } => problems.add_if(
                least == 0 || least > most,
                "adaptive_between",
                "an adaptive limit needs a least value of at least 1, and a most that is no smaller",
            ),
        }
    }

    /// The greatest weight that can ever be granted.
    pub(crate) const fn capacity(&self) -> u32 {
        match *self {
            Self::Rate { burst: most, .. }
            | Self::Window { quota: most, .. }
            | Self::Concurrency { limit: most }
            | Self::Adaptive { most, .. } => most,
        }
    }

    /// Whether a permit comes back when its work ends.
    pub(crate) const fn lends(&self) -> bool {
        matches!(self, Self::Concurrency { .. } | Self::Adaptive { .. })
    }

    /// The permits of each second or period, unless this limits concurrency.
    #[cfg(feature = "redis")]
    pub(crate) const fn refill(&self) -> Option<u32> {
        match *self {
            Self::Rate { per_second, .. } => Some(per_second),
            Self::Window { quota, .. } => Some(quota),
            Self::Concurrency { .. } | Self::Adaptive { .. } => None,
        }
    }

    /// The time in which a rate limiter earns `weight`, on average.
    pub(crate) fn time_to_earn(&self, weight: u64) -> Duration {
        let (period, permits) = match *self {
            Self::Rate { per_second, .. } => (Duration::from_secs(1), per_second),
            Self::Window { quota, period } => (period, quota),
            _ => return Duration::ZERO,
        };
        let nanos = (period.as_nanos().saturating_mul(weight.into())).div_ceil(permits.into());
        u64::try_from(nanos).map_or(Duration::MAX, Duration::from_nanos)
    }
}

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
    /// The time that the latest refused caller was told to return at.
    promised: Timestamp,
    latest_use: Timestamp,
}

impl Meter {
    pub(crate) const fn new() -> Self {
        Self {
            rate: Rate::new(),
            window: SlidingWindow::new(),
            concurrency: Concurrency::new(),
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
        let turn = self
            .promised
            .plus(rule.time_to_earn(weight.into()))
            .since(now)
            .max(wait);
        if turn > wait.max(HORIZON) {
            return wait.saturating_add(HORIZON.saturating_sub(wait).mul_f64(random));
        }
        if now.plus(turn) < deadline {
            self.promised = now.plus(turn);
        }
        turn
    }

    /// Undoes a [`take`](Self::take) whose permit was never used.
    pub(crate) fn give_back(&mut self, rule: &Rule, weight: u32) {
        match rule {
            Rule::Rate { .. } => self.rate.give_back(weight),
            Rule::Window { .. } => self.window.give_back(weight),
            Rule::Concurrency { .. } | Rule::Adaptive { .. } => self.concurrency.release(weight),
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
            _ => (self.concurrency.limit(rule), self.concurrency.held()),
        }
    }
}
