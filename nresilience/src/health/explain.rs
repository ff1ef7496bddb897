//! A policy in words.

use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use super::PolicyHealth;
use super::timeline::{Limits, Timeline, Worst};
use crate::policy::Plan;
use crate::{Budget, Policy};

/// What a policy can cost in time and in load, and its state. Print it.
///
/// It describes the settings in force. A function whose attribute overrides some
/// of them runs under those.
#[derive(Clone, Debug)]
pub struct Explanation {
    limits: Limits,
    worst: Worst,
    timeline: Timeline,
    budget: Option<Budget>,
    /// How many attempts of one call can be in flight together.
    copies: u32,
    health: PolicyHealth,
}

impl Policy {
    /// Its worst case attempt by attempt, the load that it can add, and its state.
    ///
    /// ```
    /// use nresilience::Policy;
    /// use std::time::Duration;
    ///
    /// static SEARCH: Policy = Policy::http().deadline(Duration::from_secs(2)).build();
    ///
    /// println!("{}", SEARCH.explain());
    /// assert!(SEARCH.explain().worst_case().unwrap() < Duration::from_secs(3));
    /// ```
    pub fn explain(&self) -> Explanation {
        let plan = Plan::new(self);
        let limits = Limits::of(&plan);
        let hedge = (plan.settings().layer.hedge.get()).filter(|_| limits.repeatable);
        Explanation {
            limits,
            worst: limits.worst(),
            timeline: limits.timeline(),
            budget: plan.budget().map(|(budget, _)| *budget),
            copies: hedge.map_or(1, |hedge| hedge.most_copies().min(limits.attempts)),
            health: PolicyHealth::of(self),
        }
    }
}

impl Explanation {
    /// The longest that a call can take, or `None` if the policy does not bound it.
    ///
    /// It allows for pushbacks, hedges, the pause of a rejection, and a
    /// millisecond of rounding for each timer. Time in `before_attempt` or in a limiter's
    /// queue comes on top, up to the deadline, and so does any time for which the thread is blocked.
    /// Each [`progress`](crate::Attempt::progress) starts it afresh, unless the deadline is written.
    pub fn worst_case(&self) -> Option<Duration> {
        self.worst.time?.checked_add(self.worst.rounding)
    }

    /// The most attempts that one call can make without progress. [`u32::MAX`] is no limit.
    ///
    /// Under the `"batch"` preset, retries that a server asks for with a pushback come on top.
    pub fn peak_load(&self) -> u32 {
        self.limits.attempts
    }

    /// The most attempts for each call that it can keep up, apart from the budget's floor.
    pub fn sustained_load(&self) -> f64 {
        let peak = f64::from(self.peak_load());
        let retries = |budget: Budget| budget.deposit() + f64::from(budget.refunds_successes);
        (self.budget).map_or(peak, |budget| peak.min(1.0 + retries(budget)))
    }

    fn write_time(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Timeline {
            rows,
            attempts,
            end,
            cause,
        } = &self.timeline;
        writeln!(f, "if every attempt hangs:")?;
        for (number, row) in (1..).zip(rows) {
            write!(f, "  attempt {number}: ")?;
            if !row.delay.is_zero() {
                write!(f, "waits up to {}, then ", Time(row.delay))?;
            }
            match row.end {
                Some(end) => writeln!(f, "runs from {} to {}", Time(row.start), Time(end))?,
                None => writeln!(f, "runs from {}", Time(row.start))?,
            }
        }
        if *attempts == u32::MAX {
            writeln!(f, "  and so on")?;
        } else if *attempts as usize > rows.len() {
            writeln!(f, "  and so on, to attempt {attempts}")?;
        }
        match end {
            Some(end) => writeln!(f, "  the call fails at {}: {cause}", Time(*end))?,
            None => writeln!(f, "  the call hangs: {cause}")?,
        }
        let Worst {
            time,
            rounding,
            cause,
        } = self.worst;
        let Some(time) = time else {
            return writeln!(f, "worst case: unbounded ({cause})");
        };
        writeln!(f, "worst case: {} ({cause})", Time(time))?;
        write!(f, "  timers can add {}", Time(rounding))?;
        match self.limits.deadline {
            Some(deadline) if deadline == time => writeln!(f),
            Some(_) => writeln!(f, ", and `before_attempt` and queues up to the deadline"),
            None => writeln!(
                f,
                ", a queue an attempt timeout each time, and nothing bounds `before_attempt`"
            ),
        }
    }

    fn write_load(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "peak load: {}", Load(self.peak_load().into()))?;
        if self.copies > 1 {
            write!(f, ", with up to {} attempts at once", self.copies)?;
        }
        write!(f, "\nsustained load: {}", Load(self.sustained_load()))?;
        match self.budget {
            _ if self.peak_load() == 1 => writeln!(f),
            None => writeln!(f, ", as there is no retry budget"),
            Some(budget) => writeln!(
                f,
                " and {} attempts a second, after a burst of {}",
                rounded(budget.floor()),
                rounded(budget.capacity()),
            ),
        }
    }

    fn write_readings(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let health = &self.health;
        match health.breaker {
            Some(state) => write!(f, "now: breaker {state}")?,
            None => write!(f, "now: no breaker")?,
        }
        if let Some(left) = health.break_left {
            write!(f, " for {} more", Time(left))?;
        }
        if let Some(used) = health.budget_used {
            write!(f, ", {:.0}% of the budget used", used * 100.0)?;
        }
        if let Some(latency) = health.latency {
            let [p50, p95, p99] = [latency.p50, latency.p95, latency.p99].map(Time);
            write!(f, ", latency p50 {p50}, p95 {p95}, p99 {p99}")?;
        }
        if let Some(keys) = &health.keys {
            let (count, not_closed) = (keys.count, keys.not_closed);
            write!(f, " (the worst of {count} keys; {not_closed} not closed)")?;
        }
        if !health.overrides.is_empty() {
            write!(f, "\noverridden: {}", health.overrides.join(", "))?;
        }
        Ok(())
    }
}

impl Display for Explanation {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "policy {:?}: ", self.health.name)?;
        match self.limits.attempts {
            u32::MAX => write!(f, "no limit on attempts")?,
            attempts => write!(f, "attempts {attempts}")?,
        }
        for (key, bound) in [
            ("attempt timeout", self.limits.attempt_timeout),
            ("deadline", self.limits.deadline),
        ] {
            match bound {
                Some(bound) => write!(f, ", {key} {}", Time(bound))?,
                None => write!(f, ", no {key}")?,
            }
        }
        writeln!(f)?;
        self.write_time(f)?;
        self.write_load(f)?;
        self.write_readings(f)
    }
}

fn rounded(value: f64) -> f64 {
    (value * 1000.0).round() / 1000.0
}

/// Attempts for each call.
struct Load(f64);

impl Display for Load {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.0 < u32::MAX.into() {
            true => write!(f, "{}x", rounded(self.0)),
            false => f.write_str("unbounded"),
        }
    }
}

/// A duration to about four places.
struct Time(Duration);

impl Display for Time {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let seconds = self.0.as_secs_f64();
        if seconds >= 1.0 || self.0.is_zero() {
            write!(f, "{}s", rounded(seconds))
        } else {
            write!(f, "{}ms", rounded(seconds * 1000.0))
        }
    }
}
