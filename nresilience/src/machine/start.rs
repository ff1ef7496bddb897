//! Starting a call, and each of its attempts.

use super::decide::Stop;
use super::{
    Action, AttemptResult, BodyKind, Call, Footprint, Input, Round, RunningAttempt, State,
};
use crate::control::breaker::Ticket;
use crate::control::timeout::{AttemptTime, CallTime, Source, Step};
use crate::elapsed::Elapsed;
use crate::error::Cause;
use crate::policy::Plan;
use crate::repeatable::Repeatable;
use crate::settings::Bounds;
use crate::timestamp::Timestamp;
use crate::{Safeguard, StopReason};

impl RunningAttempt {
    #[inline(always)]
    pub(crate) const fn first(time: CallTime, ticket: Ticket) -> Self {
        Self {
            number: 1,
            time: AttemptTime::new(time, Elapsed::START),
            // Not the constant, which would be copied in a way that stalls the processor.
            inner: Footprint::of(super::Effect::None, super::Retries::Left),
            ticket,
            cut: None,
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
        let mut call = Self::new(CallTime::new(bounds, input.imposed_deadline()), None);
        match call.start_attempt(input) {
            Ok(attempt) => call.first = Some(attempt),
            Err(stop) => call.stop(stop, input),
        }
        call
    }

    /// The attempt in `slot` is known to be getting on with its work until `progress`.
    pub(crate) fn handle_progress(
        &mut self,
        slot: usize,
        progress: Timestamp,
        bounds: Bounds,
        input: &Input<'_>,
    ) {
        let progress = input.elapsed(progress);
        self.time
            .postpone(bounds, progress, input.imposed_deadline());
        if let Some(attempt) = self.slot(slot) {
            attempt.time.postpone(bounds, progress);
        }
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
            None => self.start_attempt(input),
        };
        match started {
            Ok(attempt) => {
                self.end_wait(input);
                let is_held = |kept: &AttemptResult| kept.error.is_none() && kept.verdict.is_held();
                let keeps_previous = self.round.kept.as_ref().is_some_and(is_held);
                (self.previous, self.round) = (Some(self.verdict()), Round::default());
                self.round.keeps_previous = keeps_previous;
                (self.state, self.first) = (State::Running, Some(attempt));
                self.due = Some(Action::Start(0));
            }
            Err(stop) => self.stop(stop, input),
        }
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
        let admission = match input.plan.ticket_if_closed() {
            Some(ticket) => Ok((ticket, None)),
            None => input.plan.admit(input.around.caller(), input.timestamp),
        };
        let (ticket, transition) = admission.map_err(|open| {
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
        self.summary.attempt_count += 1;
        let mut attempt = RunningAttempt::first(self.time, ticket);
        attempt.number = self.summary.attempt_count;
        attempt.time = AttemptTime::new(self.time, input.now);
        attempt.time.timed = input.body == BodyKind::Blocking;
        if !self.may_retry_a_timeout(input) || input.body == BodyKind::Write {
            attempt.time.make_final(self.time);
        }
        Ok(attempt)
    }

    /// The caller's own last error comes back, and `cause` only if there is none to come.
    fn deny(&mut self, cause: Cause, stop: Stop) -> Stop {
        if self.round.kept.is_none() && self.first.is_none() {
            self.round.kept = Some(AttemptResult::library(cause));
        }
        stop
    }
}
