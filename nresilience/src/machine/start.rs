//! Starting a call, and each of its attempts.

use std::sync::Arc;

use super::decide::{Stop, Token};
use super::failover::{Admission, Targets};
use super::{
    Action, AttemptResult, BodyKind, Call, Footprint, Input, Round, RunningAttempt, State,
};
use crate::control::breaker::{Rejection, Ticket};
use crate::control::timeout::{AttemptTime, CallTime, Source, Step};
use crate::elapsed::Elapsed;
use crate::error::Cause;
use crate::policy::{self, Plan};
use crate::repeatable::Repeatable;
use crate::settings::Bounds;
use crate::{Safeguard, StopReason};

impl RunningAttempt {
    #[inline(always)]
    pub(crate) const fn first(time: CallTime, ticket: Ticket) -> Self {
        Self {
            id: 1,
            time: AttemptTime::new(time, Elapsed::START),
            // Not the constant, which would be copied in a way that stalls the processor.
            inner: Footprint::of(super::Effect::None, super::Retries::Left),
            ticket,
            cut: None,
            inner_gave_up: false,
        }
    }
}

impl Call {
    /// What [`begin`](Self::begin) would give the [first](RunningAttempt::first) attempt in the
    /// common case: a repeatable call, under its policy's own bounds and closed breaker, and no drain.
    #[inline(always)]
    pub(crate) fn begin_plainly(plan: &Plan<'_>, body: BodyKind) -> Option<(CallTime, Ticket)> {
        let (bounds, ticket) = plan.plain_start()?;
        let repeats = plan.repeatable() == Repeatable::Always && plan.attempts() > 1;
        let time = CallTime::new(bounds, (Elapsed::NEVER, Source::Policy));
        (repeats && matches!(body, BodyKind::Plain | BodyKind::Request)).then_some((time, ticket))
    }

    /// Fixes the deadline and starts the first attempt, or decides to stop.
    pub(crate) fn begin(input: &Input<'_>) -> Self {
        Self::begin_within(input.plan.bounds(), input)
    }

    /// As [`begin`](Self::begin), with `bounds` in place of the plan's.
    pub(crate) fn begin_within(bounds: Bounds, input: &Input<'_>) -> Self {
        Self::unstarted(bounds, input).start(input)
    }

    /// As [`begin`](Self::begin), for a call that fails over between the targets with these states.
    pub(crate) fn begin_failover(targets: Box<[Arc<policy::State>]>, input: &Input<'_>) -> Self {
        let mut call = Self::unstarted(input.plan.bounds(), input);
        if targets.is_empty() {
            let stop = call.deny(Cause::NoTargets, Stop::Because(StopReason::Permanent));
            call.stop(stop, input);
            return call;
        }
        call.targets = Some(Box::new(Targets::new(targets, input)));
        call.start(input)
    }

    fn unstarted(bounds: Bounds, input: &Input<'_>) -> Self {
        Self::new(CallTime::new(bounds, input.imposed_deadline()), None)
    }

    fn start(mut self, input: &Input<'_>) -> Self {
        match self.start_attempt(input) {
            Ok(attempt) => self.first = Some(attempt),
            Err(stop) => self.wait_or_stop(stop, input),
        }
        self
    }

    /// Whether a throttled response is kept while its retry asks for quota.
    pub(crate) fn keeps_previous(&self) -> bool {
        self.round.keeps_previous
    }

    /// Says whether to drop that response now, because the retry no longer waits for quota.
    pub(crate) fn release_previous(&mut self) -> bool {
        let has_gone = self
            .first
            .is_some_and(|it| !matches!(it.time.step, Step::Quota));
        has_gone && std::mem::take(&mut self.round.keeps_previous)
    }

    pub(super) fn start_retry(&mut self, input: &Input<'_>) {
        // A task that an earlier attempt spawned may have got further meanwhile.
        let started = match self.safeguard(Footprint::NONE, input) {
            Some(safeguard) => Err(Stop::Guarded(safeguard)),
            None if self.history.reached && !self.claim_retrying(input) => {
                Err(Stop::Guarded(Safeguard::ParallelRetries))
            }
            None if input.now >= self.time.deadline => self.start_attempt(input),
            None => (self.pay_if_owed(input)).and_then(|()| self.start_attempt(input)),
        };
        match started {
            Ok(attempt) => self.begin_round(attempt, input),
            // The new target that it was going to would not have it after all.
            Err(Stop::Rejected(StopReason::DependencyUnavailable, _))
                if matches!(self.state, State::Backoff { .. })
                    && self.targets.as_mut().is_some_and(|it| it.end_first_pass()) =>
            {
                self.end_wait(input);
                self.call_off_retry(input);
                self.state = State::Running;
            }
            Err(stop) => self.wait_or_stop(stop, input),
        }
    }

    fn begin_round(&mut self, attempt: RunningAttempt, input: &Input<'_>) {
        if let State::Waiting { began, .. } = self.state {
            self.history.latest_delay = input.now.since(began);
        }
        self.leave_place(true, input);
        self.end_wait(input);
        if self.round.is_waived {
            self.history.waived = self.history.waived.saturating_add(1);
            self.summary.attempt_count -= 1;
            self.summary.log.pop();
        }
        if let Some(targets) = &mut self.targets {
            targets.begin_round(attempt.id);
        }
        let is_held = |kept: &AttemptResult| kept.error.is_none() && kept.verdict.is_held();
        let keeps_previous = self.round.kept.as_ref().is_some_and(is_held);
        self.previous = (self.number(&attempt) > 1).then(|| self.verdict());
        self.round = Round {
            keeps_previous,
            was_paid: (self.round.retry).is_some_and(|retry| retry.token == Token::Paid),
            ..Round::default()
        };
        (self.state, self.first) = (State::Running, Some(attempt));
        self.due = Some(Action::Start(0));
    }

    /// Starts an attempt, if the time, the enclosing calls and the breaker allow.
    pub(super) fn start_attempt(&mut self, input: &Input<'_>) -> Result<RunningAttempt, Stop> {
        if input.now >= self.time.deadline {
            return Err(self.deny(
                self.time.deadline_cause(),
                Stop::Because(StopReason::DeadlineExceeded),
            ));
        }
        if (input.activity()).is_some_and(|activity| !input.around.claim(activity)) {
            // An earlier error would say that the work is still to be done.
            (self.round.kept, self.summary.may_have_run) = (None, true);
            return Err(self.deny(Cause::AlreadyStarted, Stop::Because(StopReason::Permanent)));
        }
        let id = (self.summary.attempt_count.saturating_add(1)).saturating_add(self.history.waived);
        let (ticket, transition) = self.admit(id, input).map_err(|open| {
            input.around.report(input.activity(), Footprint::NONE);
            let cause = if open.isolated {
                Cause::BreakerIsolated
            } else {
                Cause::BreakerOpen
            };
            self.deny(cause, Stop::breaker(open))
        })?;
        if let Some(transition) = transition {
            input.emit(transition.into());
        }
        self.summary.attempt_count = self.summary.attempt_count.saturating_add(1);
        // It stays below `u32::MAX`, which as a setting is no limit.
        self.history.counted = (self.history.counted + 1).min(u32::MAX - 1);
        let mut attempt = RunningAttempt::first(self.time, ticket);
        attempt.id = id;
        attempt.time = AttemptTime::new(self.time, input.now);
        attempt.time.timed = input.body == BodyKind::Blocking;
        if !self.may_retry_a_timeout(input) || input.body == BodyKind::Write {
            attempt.time.make_final(self.time);
        }
        Ok(attempt)
    }

    /// Asks the breaker, or that of each target in turn. A probe is for the waiter whose turn it is.
    fn admit(&mut self, id: u32, input: &Input<'_>) -> Admission {
        let (breakers, mut targets) = (self.breakers(), self.targets.take());
        let ask = |plan: &Plan<'_>| {
            if let Some(ticket) = plan.ticket_if_closed() {
                return Ok((ticket, None));
            }
            let caller = input.around.caller(plan.breaker_id());
            if caller.inside_probe.is_none() && self.waiters_ahead(breakers, input) > 0 {
                return Err(Rejection::open(None));
            }
            plan.admit(caller, input.timestamp)
        };
        let admission = match &mut targets {
            Some(targets) => targets.admit(id, input, ask),
            None => ask(input.plan),
        };
        self.targets = targets;
        admission
    }

    /// The caller's own last error comes back, and `cause` only if there is none to come.
    fn deny(&mut self, cause: Cause, stop: Stop) -> Stop {
        if self.round.kept.is_none() && self.first.is_none() {
            self.round.kept = Some(AttemptResult::library(cause));
        }
        stop
    }
}
