//! How long a call can take.

use std::time::Duration;

use crate::control::timeout::{CallTime, Source};
use crate::elapsed::Elapsed;
use crate::machine::REJECTION_PAUSE;
use crate::policy::Plan;
use crate::repeatable::Repeatable;
use crate::{Backoff, Verdict};

/// tokio rounds each timer up to this.
const TICK: Duration = Duration::from_millis(1);
/// The attempts that are listed one by one.
const LISTED: usize = 10;
/// After this many attempts, the delay is taken to stay as it is.
const FOLLOWED: u32 = 10_000;

/// The settings that bound a call's time.
#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    /// `u32::MAX` if nothing limits them.
    pub(super) attempts: u32,
    pub(super) deadline: Option<Duration>,
    pub(super) attempt_timeout: Option<Duration>,
    /// Whether an attempt that no retry would follow has until the deadline.
    timeout_gives_way: bool,
    pub(super) repeatable: bool,
    pub(super) ambient_deadline: bool,
    pub(super) backoff: Backoff,
    longest_pushback: Duration,
    waits: bool,
    /// Whether an attempt can last long enough to restart the count.
    resets: bool,
}

/// The longest that a call can take, and why.
#[derive(Clone, Copy, Debug)]
pub(super) struct Worst {
    pub(super) time: Option<Duration>,
    /// What timers can add to it.
    pub(super) rounding: Duration,
    pub(super) cause: &'static str,
}

/// A call whose every attempt runs out of time, with the longest delays.
#[derive(Clone, Debug)]
pub(super) struct Timeline {
    pub(super) rows: Vec<Row>,
    /// How many attempts start, listed or not.
    pub(super) attempts: u32,
    pub(super) end: Option<Duration>,
    pub(super) cause: &'static str,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Row {
    pub(super) delay: Duration,
    pub(super) start: Duration,
    pub(super) end: Option<Duration>,
}

impl Limits {
    pub(super) fn of(plan: &Plan<'_>) -> Self {
        let longest = plan.bounds().attempt_timeout.min(plan.bounds().deadline);
        let resets = (plan.reset_after()).is_some_and(|after| Elapsed::at(after) <= longest);
        Self {
            attempts: match plan.attempts() {
                2.. if resets => u32::MAX,
                attempts => attempts,
            },
            deadline: plan.bounds().deadline.duration(),
            attempt_timeout: plan.bounds().attempt_timeout.duration(),
            timeout_gives_way: CallTime::new(plan.bounds(), (Elapsed::NEVER, Source::Policy))
                .timeout_gives_way,
            repeatable: plan.repeatable() == Repeatable::Always,
            ambient_deadline: plan.settings().ambient_deadline,
            backoff: plan.backoff().at_latency(Duration::MAX),
            longest_pushback: plan.longest_pushback(),
            waits: plan.waits(),
            resets,
        }
    }

    pub(super) fn worst(&self) -> Worst {
        let worst = |time, timers: u32, cause| Worst {
            time,
            rounding: TICK.saturating_mul(timers),
            cause,
        };
        // The last attempt may give way to a rejection, which pauses.
        let last = (self.attempt_timeout).map(|timeout| timeout.max(REJECTION_PAUSE));
        let waits = self.attempts - 1;
        match (self.deadline, self.attempt_timeout.zip(last)) {
            (Some(deadline), _) if self.waits => {
                worst(Some(deadline), 1, "the deadline, which a wait can use up")
            }
            (None, _) if self.waits => worst(None, 0, "it waits, and has no deadline"),
            (None, _) if self.attempts == u32::MAX => worst(
                None,
                0,
                "nothing limits its attempts, and it has no deadline",
            ),
            (deadline, Some((timeout, last)))
                if waits == 0
                    && !self.timeout_gives_way
                    && deadline.is_none_or(|deadline| last < deadline) =>
            {
                match last > timeout {
                    true => worst(Some(last), 1, "the pause of a rejection"),
                    false => worst(Some(last), 1, "the attempt timeout"),
                }
            }
            (Some(deadline), _) if waits == 0 => worst(Some(deadline), 1, "the deadline"),
            (Some(deadline), _) => worst(
                Some(deadline),
                1,
                "the deadline, which a pushback can use up",
            ),
            (None, None) => worst(None, 0, "there is no deadline and no attempt timeout"),
            (None, Some(_)) if self.ambient_deadline => worst(
                None,
                0,
                "a pushback can use up the caller's deadline, and the policy has none of its own",
            ),
            (None, Some((timeout, last))) => {
                let round = timeout.checked_add(self.backoff.cap().max(self.longest_pushback));
                let time = round.and_then(|round| round.checked_mul(waits)?.checked_add(last));
                worst(
                    time,
                    self.attempts.saturating_add(waits),
                    "every attempt uses its timeout, and every wait is the longest pushback that is waited out",
                )
            }
        }
    }

    pub(super) fn timeline(&self) -> Timeline {
        let deadline = self.deadline.unwrap_or(Duration::MAX);
        let timeout = self.attempt_timeout.unwrap_or(Duration::MAX);
        let finite = |time: Duration| (time < Duration::MAX).then_some(time);
        let mut rows = Vec::new();
        let (mut attempts, mut start, mut delay) = (1, Duration::ZERO, Duration::ZERO);
        loop {
            let is_final = attempts == self.attempts || !self.repeatable;
            let mut end = match is_final && self.timeout_gives_way {
                true => deadline,
                false => start.saturating_add(timeout).min(deadline),
            };
            if rows.len() < LISTED {
                let end = finite(end);
                rows.push(Row { delay, start, end });
            }
            let counted = if self.resets { 1 } else { attempts };
            delay = self.backoff.delay(counted, Verdict::TRANSIENT, 1.0);
            let cause = if end == Duration::MAX {
                "nothing ends it"
            } else if end == deadline {
                "the deadline ends it"
            } else if attempts == u32::MAX {
                end = Duration::MAX;
                "nothing limits its attempts"
            } else if attempts == self.attempts {
                "no attempt is left"
            } else if !self.repeatable {
                "its work is not repeatable"
            } else if end.saturating_add(delay) >= deadline {
                "the next wait would pass the deadline"
            } else {
                (attempts, start) = (attempts + 1, end.saturating_add(delay));
                if attempts == FOLLOWED {
                    let round = timeout.saturating_add(delay);
                    let fit = (deadline - start).as_nanos().saturating_sub(1) / round.as_nanos();
                    let skipped = fit.min((self.attempts - attempts).into()) as u32;
                    attempts += skipped;
                    start = start.saturating_add(round.saturating_mul(skipped));
                }
                continue;
            };
            return Timeline {
                rows,
                attempts,
                end: finite(end),
                cause,
            };
        }
    }
}
