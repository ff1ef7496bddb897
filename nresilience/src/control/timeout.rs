//! The time bounds of a call, and of each step of an attempt.

use std::time::Duration;

use crate::elapsed::Elapsed;
use crate::error::Cause;
use crate::settings::Bounds;

/// How long before a deadline a dependency may give up on it, to leave time for its answer.
const LONGEST_RESERVE: Duration = Duration::from_secs(1);

/// How early a timer of the body's own may fire, since some round to a clock tick.
const TIMER_SLACK: Duration = Duration::from_millis(5);

/// What a request is refused by, when it has waited for its quota in vain or cannot wait.
pub(crate) const QUOTA: &str = "the published quota";

/// Only a preset's bounds give way to what is learnt of the work. A written one always holds.
#[cfg(any(feature = "reqwest", feature = "tower"))]
impl Bounds {
    /// The preset's bounds, each longer by `extra`.
    pub(crate) fn extended(mut self, extra: Elapsed) -> Self {
        if self.deadline_is_preset {
            self.deadline = self.deadline.then(extra);
        }
        if self.timeout_is_preset {
            self.attempt_timeout = self.attempt_timeout.then(extra);
        }
        self
    }

    /// `deadline`, which the caller wrote for this one call, in place of the preset's bounds.
    pub(crate) fn replaced_by(self, deadline: Elapsed) -> Self {
        let written = self.extended(Elapsed::NEVER);
        Self {
            deadline: written.deadline.min(deadline),
            deadline_is_preset: false,
            ..written
        }
    }
}

/// The time that a call has.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CallTime {
    pub(crate) deadline: Elapsed,
    /// The attempt timeout, or the deadline if there is none.
    pub(crate) allowance: Elapsed,
    /// The deadline of the policy, whether or not another is nearer.
    own_deadline: Elapsed,
    deadline_is_preset: bool,
    timeout: Timeout,
    pub(crate) source: Source,
    /// Whether the attempt timeout is there only to make room for a retry.
    pub(crate) timeout_gives_way: bool,
}

/// Where the attempt timeout came from.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
enum Timeout {
    None,
    Preset,
    Written,
}

/// Where a call's deadline came from. Of equal deadlines the first counts, because an
/// attempt that obeys a scope has the same end as the scope.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Source {
    Policy,
    /// A `Deadline` of the caller's.
    Scope,
    Drain,
    EnclosingAttempt,
}

impl CallTime {
    pub(crate) const UNBOUNDED: Self = Self {
        deadline: Elapsed::NEVER,
        allowance: Elapsed::NEVER,
        own_deadline: Elapsed::NEVER,
        deadline_is_preset: false,
        timeout: Timeout::None,
        source: Source::Policy,
        timeout_gives_way: false,
    };

    /// The policy's bounds, under the deadline that is `imposed` if that is nearer.
    #[inline]
    pub(crate) fn new(bounds: Bounds, imposed: (Elapsed, Source)) -> Self {
        let (deadline, source) = match imposed.0 < bounds.deadline {
            true => imposed,
            false => (bounds.deadline, Source::Policy),
        };
        let (allowance, timeout) = match bounds.attempt_timeout {
            Elapsed::NEVER => (deadline, Timeout::None),
            timeout if bounds.timeout_is_preset => (timeout, Timeout::Preset),
            timeout => (timeout, Timeout::Written),
        };
        let timeout_gives_way = bounds.timeout_is_preset && deadline != Elapsed::NEVER;
        Self {
            deadline,
            allowance,
            own_deadline: bounds.deadline,
            deadline_is_preset: bounds.deadline_is_preset,
            timeout,
            source,
            timeout_gives_way,
        }
    }

    /// A preset's deadline counts afresh from `start`.
    pub(crate) fn restart(&mut self, start: Elapsed, imposed: (Elapsed, Source)) {
        self.move_to(start.then(self.own_deadline), imposed);
    }

    /// A preset's deadline becomes `deadline`.
    pub(crate) fn move_to(&mut self, deadline: Elapsed, imposed: (Elapsed, Source)) {
        let own = match self.deadline_is_preset {
            true => deadline,
            false => self.own_deadline,
        };
        (self.deadline, self.source) = imposed.min((own, Source::Policy));
    }

    /// As [`restart`](Self::restart), unless that would bring the deadline nearer.
    pub(crate) fn postpone(&mut self, progress: Elapsed, imposed: (Elapsed, Source)) {
        let mut later = *self;
        later.restart(progress, imposed);
        if later.deadline > self.deadline {
            *self = later;
        }
    }

    /// Moves a preset's deadline back by `time`.
    pub(crate) fn extend(&mut self, time: Duration, imposed: (Elapsed, Source)) {
        if self.deadline_is_preset && self.source == Source::Policy {
            (self.deadline, self.source) = imposed.min((self.deadline.plus(time), Source::Policy));
        }
    }

    pub(crate) fn timeout_is_written(self) -> bool {
        self.timeout == Timeout::Written
    }

    /// When a wait from `now` must end, to leave the work after it its time before the deadline.
    pub(crate) fn end_of_wait(self, now: Elapsed) -> Option<Elapsed> {
        let reserve = (self.allowance.since(Elapsed::START)).min(self.deadline.since(now) / 2);
        Some(Elapsed::at(self.deadline.duration()? - reserve))
    }

    /// Whether it is the caller, or a shutdown, that cannot wait beyond the deadline.
    pub(crate) fn is_imposed(self) -> bool {
        matches!(self.source, Source::Scope | Source::Drain)
    }

    pub(crate) fn deadline_cause(self) -> Cause {
        match self.source {
            Source::Policy => Cause::Deadline(self.deadline.since(Elapsed::START)),
            Source::EnclosingAttempt | Source::Scope => Cause::InheritedDeadline,
            Source::Drain => Cause::GraceOver,
        }
    }
}

/// The steps of an attempt, in order. One without hooks or limiters has only its body.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Step {
    BeforeAttempt,
    Admit,
    /// A request waits for its server's quota. What is left of the deadline after a
    /// reset may be short, but to refuse the request would be to fail it for certain.
    #[cfg_attr(
        not(any(feature = "reqwest", feature = "tower")),
        expect(dead_code, reason = "only an HTTP client has a quota")
    )]
    Quota,
    Queue,
    Body,
}

/// The step that an attempt has reached, and the time that it has.
#[derive(Clone, Copy, Debug)]
pub(crate) struct AttemptTime {
    /// When the step began, to within the time of steps that were not timed.
    pub(crate) began: Elapsed,
    timeout_at: Elapsed,
    pub(crate) step: Step,
    /// Whether its steps may take time, because it has suspended or its call blocks.
    pub(crate) timed: bool,
    /// Whether only the deadline bounds its body.
    whole_deadline: bool,
}

impl AttemptTime {
    #[inline]
    pub(crate) const fn new(call: CallTime, now: Elapsed) -> Self {
        Self {
            began: now,
            timeout_at: now.then(call.allowance),
            step: Step::Body,
            timed: false,
            whole_deadline: false,
        }
    }

    /// No retry would follow a timeout, so one that nobody wrote is lifted.
    #[inline]
    pub(crate) fn make_final(&mut self, call: CallTime) {
        self.whole_deadline = call.timeout_gives_way;
    }

    /// Whether its body is overdue, and would not be if it were [final](Self::make_final).
    pub(crate) fn could_give_way(mut self, call: CallTime, now: Elapsed) -> bool {
        let overdue = self.end(call) <= now;
        self.make_final(call);
        overdue && now < self.end(call)
    }

    /// Another attempt may follow this one after all, so its timeout holds again.
    pub(crate) fn make_retryable(&mut self) {
        self.whole_deadline = false;
    }

    /// The attempt timeout counts afresh from `start`. It never comes nearer.
    pub(crate) fn restart(&mut self, call: CallTime, start: Elapsed) {
        self.timeout_at = match call.timeout {
            Timeout::None => Elapsed::NEVER,
            _ => self.timeout_at.max(start.then(call.allowance)),
        };
    }

    /// As [`restart`](Self::restart), unless the timeout is written.
    pub(crate) fn postpone(&mut self, call: CallTime, progress: Elapsed) {
        if call.timeout != Timeout::Written {
            self.restart(call, progress);
        }
    }

    /// As if its step had begun later by `time`.
    pub(crate) fn shift(&mut self, time: Duration) {
        (self.began, self.timeout_at) = (self.began.plus(time), self.timeout_at.plus(time));
    }

    /// A timeout that nobody wrote leaves out the time that the body has `waited` in this process.
    pub(crate) fn leave_out(&mut self, waited: Duration, call: CallTime) {
        if call.timeout_gives_way && self.step == Step::Body && !waited.is_zero() {
            self.timeout_at = (self.timeout_at).max(self.began.plus(waited).then(call.allowance));
        }
    }

    /// When the attempt is cut.
    #[inline]
    pub(crate) fn end(&self, call: CallTime) -> Elapsed {
        match self.step {
            Step::Body if self.whole_deadline => call.deadline,
            Step::Body | Step::Admit => call.deadline.min(self.timeout_at),
            Step::BeforeAttempt | Step::Quota | Step::Queue => self.end_outside_timeout(call),
        }
    }

    #[cold]
    fn end_outside_timeout(self, call: CallTime) -> Elapsed {
        match self.step {
            Step::Queue if self.began < self.queue_end(call) => self.queue_end(call),
            // One that comes later may not wait its turn, but may still need a round trip to ask.
            Step::Queue => call.deadline.min(self.timeout_at),
            _ => call.deadline,
        }
    }

    pub(crate) fn ends_at_deadline(&self, call: CallTime) -> bool {
        self.end(call) == call.deadline
    }

    /// Whether it has run until the deadline, as near as a timer can tell.
    pub(crate) fn is_up(&self, call: CallTime, now: Elapsed) -> bool {
        let slack = TIMER_SLACK.min(now.since(self.began) / 10);
        self.ends_at_deadline(call) && call.deadline.since(now) <= slack
    }

    /// Whether a dependency that was told this attempt's time may be giving up on it.
    pub(crate) fn is_near_deadline(&self, call: CallTime, now: Elapsed) -> bool {
        self.ends_at_deadline(call) && call.deadline.since(now) <= LONGEST_RESERVE
    }

    /// What the attempt fails with when it is cut.
    pub(crate) fn cause(&self, call: CallTime) -> Cause {
        match self.step {
            Step::Quota => Cause::Refused(QUOTA.into()),
            Step::Queue => Cause::Refused("the queue of a limiter".into()),
            _ if self.ends_at_deadline(call) => call.deadline_cause(),
            _ => Cause::AttemptTimeout(call.allowance.since(Elapsed::START)),
        }
    }

    /// When a wait for permits ends.
    pub(crate) fn queue_end(&self, call: CallTime) -> Elapsed {
        call.end_of_wait(Elapsed::START).unwrap_or(self.timeout_at)
    }

    /// Goes on to `next`, and says so. If the step that it
    /// leaves has used up the attempt's time, it stays there until it is cut.
    pub(crate) fn advance(&mut self, next: Step, call: CallTime, now: Elapsed) -> bool {
        let took = now.since(self.began);
        let timeout_at = match self.step {
            Step::BeforeAttempt | Step::Quota | Step::Queue => self.timeout_at.plus(took),
            Step::Admit | Step::Body => self.timeout_at,
        };
        let in_time = now < timeout_at.min(call.deadline);
        if in_time {
            (self.step, self.began, self.timeout_at) = (next, now, timeout_at);
        }
        in_time
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FREE: (Elapsed, Source) = (Elapsed::NEVER, Source::Policy);

    const fn at(seconds: u64) -> Elapsed {
        Elapsed::at(Duration::from_secs(seconds))
    }

    const fn bounds(deadline_is_preset: bool, timeout_is_preset: bool) -> Bounds {
        Bounds {
            deadline: at(30),
            attempt_timeout: at(10),
            timeout_is_preset,
            deadline_is_preset,
        }
    }

    /// The call's deadline and the end of its first attempt, after each time of progress.
    fn ends(bounds: Bounds, imposed: (Elapsed, Source), progress: &[u64]) -> [Elapsed; 2] {
        let mut call = CallTime::new(bounds, imposed);
        let mut attempt = AttemptTime::new(call, Elapsed::START);
        for &seconds in progress {
            call.postpone(at(seconds), imposed);
            attempt.postpone(call, at(seconds));
        }
        [call.deadline, attempt.end(call)]
    }

    #[test]
    fn progress_postpones_only_a_presets_bounds_and_never_brings_them_nearer() {
        assert_eq!(ends(bounds(true, true), FREE, &[25, 5]), [55, 35].map(at));
        assert_eq!(ends(bounds(false, true), FREE, &[25]), [30, 30].map(at));
        assert_eq!(ends(bounds(true, false), FREE, &[5]), [35, 10].map(at));
        assert_eq!(ends(bounds(false, false), FREE, &[5]), [30, 10].map(at));
    }

    #[test]
    fn progress_stops_at_an_imposed_deadline() {
        let scope = (at(40), Source::Scope);
        assert_eq!(ends(bounds(true, true), scope, &[25]), [40, 35].map(at));
    }

    #[test]
    fn without_an_attempt_timeout_the_attempt_follows_the_deadline() {
        let mut bounds = bounds(true, false);
        bounds.attempt_timeout = Elapsed::NEVER;
        assert_eq!(ends(bounds, FREE, &[25]), [55, 55].map(at));
    }
}
