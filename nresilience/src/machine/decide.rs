//! Whether to retry, wait or stop.

use std::time::Duration;

use super::failover::Destination;
use super::{About, Action, Activity, BodyKind, Call, Footprint, Input, State};
use crate::control::breaker::Rejection;
use crate::elapsed::Elapsed;
use crate::repeatable::Repeatable;
use crate::{EventKind, Safeguard, StopReason, Verdict, VerdictKind};

/// How long a rejection waits before it is reported, so that a caller in a tight
/// loop cannot spin a core.
pub(crate) const REJECTION_PAUSE: Duration = Duration::from_millis(100);

/// The shortest delay after progress. That retry is free, so nothing else would slow a
/// body that gains a little and fails at once.
const PAUSE_AFTER_PROGRESS: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug)]
pub(super) struct Retry {
    delay: Duration,
    pub(super) token: Token,
}

/// What a retry costs the budget.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Token {
    Free,
    Owed,
    Paid,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Stop {
    Because(StopReason),
    Guarded(Safeguard),
    /// A rejection, with the time until a new call may do better.
    Rejected(StopReason, Option<Duration>),
}

impl Call {
    pub(super) fn verdict(&self) -> Verdict {
        (self.round.kept.as_ref()).map_or(Verdict::TRANSIENT, |kept| kept.verdict)
    }

    /// Whether the settings allow another attempt after a body that gave no result.
    pub(super) fn may_retry_a_timeout(&self, input: &Input<'_>) -> bool {
        self.history.counted < input.most_bodies() && input.plan.repeatable() == Repeatable::Always
    }

    /// What forbids another attempt. `running` is the footprint of one that is still in flight.
    pub(super) fn safeguard(&self, running: Footprint, input: &Input<'_>) -> Option<Safeguard> {
        if self.round.reached.delivered && input.body == BodyKind::Stream {
            return Some(Safeguard::NotResumable);
        }
        if self.summary.may_have_run && input.plan.repeatable() != Repeatable::Always {
            return Some(Safeguard::NotRepeatable);
        }
        let inner = self.history.inner.merge(input.around.spawned());
        match (inner.merge(running)).safeguard(self.verdict(), input.plan.retries_nested())? {
            // A call that waits is meant to outlast them, and a new target has not had them.
            Safeguard::NestedRetries | Safeguard::NestedRefusal
                if input.plan.waits() || self.has_new_target(input) =>
            {
                None
            }
            safeguard => Some(safeguard),
        }
    }

    pub(super) fn claim_retrying(&mut self, input: &Input<'_>) -> bool {
        self.history.retrying = self.history.retrying || input.around.claim(Activity::Retrying);
        self.history.retrying
    }

    /// The first rule that applies decides. The budget comes last, so that a token
    /// is spent only on a retry that is going to happen.
    pub(super) fn decide(&mut self, input: &Input<'_>) -> Result<Retry, Stop> {
        let (plan, verdict) = (input.plan, self.verdict());
        let most = match input.body {
            BodyKind::Consuming if !self.history.started => plan.attempts(),
            _ => input.most_bodies(),
        };
        let is_used_up = input.body.starts_once() && self.history.started;
        let waives = self.waits_out_refusal(input) && !is_used_up;
        match (verdict.kind(), self.safeguard(Footprint::NONE, input)) {
            (VerdictKind::Ok, _) => Err(Stop::Because(StopReason::Succeeded)),
            (VerdictKind::Permanent, _) => Err(Stop::Because(StopReason::Permanent)),
            _ if self.round.out_of_time => Err(Stop::Because(StopReason::DeadlineExceeded)),
            _ if self.history.counted >= most && !waives => {
                Err(Stop::Because(StopReason::AttemptsExhausted))
            }
            (_, Some(safeguard)) => Err(Stop::Guarded(safeguard)),
            _ if input.is_draining() => Err(Stop::Because(StopReason::Draining)),
            _ => Ok(()),
        }?;

        // Behind a hold, the server's own quota paces the retries.
        let mut is_free =
            verdict.is_self_imposed() || verdict.is_held() || self.round.reached.advanced;
        let mut delay = self.delay(input);
        let choice = self.targets.as_mut().map(|it| it.choose(delay, input));
        let is_new_target = matches!(choice, Some(Ok(Destination::New { .. })));
        let rejection = match choice {
            None => None,
            Some(Ok(Destination::New { is_free: escapes })) => {
                (self.round.pushback, is_free) = (None, is_free || escapes);
                if !self.round.stopped_before_body {
                    delay = self.least_delay();
                }
                None
            }
            Some(Ok(Destination::Tried(pushback))) => {
                self.round.pushback = pushback;
                delay = self.delay(input);
                None
            }
            Some(Err(open)) => Some(open),
        };
        self.check_delay(delay, input)?;
        let rejection = match self.targets {
            _ if plan.waits() => None,
            Some(_) => rejection,
            None => plan.rejection_after(delay, input.timestamp),
        };
        if let Some(open) = rejection {
            return Err(Stop::breaker(open));
        }
        // A new call would not know of the pushback, so to wait it out is to be retrying.
        if self.round.pushback.is_some() && !self.claim_retrying(input) {
            return Err(Stop::Guarded(Safeguard::ParallelRetries));
        }
        let token = if is_free { Token::Free } else { Token::Owed };
        // Without a result, it is a slow attempt that would be cut for this retry.
        let is_timeout = self.round.timed_out || self.round.kept.is_none();
        match (Retry { delay, token }) {
            retry if is_free || plan.waits() => Ok(retry),
            // A new target has no request of this call in its queue.
            _ if is_timeout && !is_new_target && plan.is_stalled(input.timestamp) => {
                Err(Stop::Rejected(StopReason::BudgetExhausted, None))
            }
            retry => retry.pay(input),
        }
    }

    fn least_delay(&self) -> Duration {
        match self.round.reached.advanced {
            true => PAUSE_AFTER_PROGRESS,
            false => Duration::ZERO,
        }
    }

    /// The pushback of the round, or else the backoff.
    fn delay(&self, input: &Input<'_>) -> Duration {
        if self.waits_out_refusal(input) {
            return self.delay_of_refusal(input);
        }
        let (verdict, pushback) = (self.verdict(), self.round.pushback);
        let verdict = match verdict.is_self_imposed() {
            true => verdict,
            false => verdict.without_pushback(),
        };
        let (attempt, random) = (self.history.counted, input.around.random());
        let backoff = input.plan.measured_backoff(input.timestamp);
        let delay = backoff.delay(attempt, verdict.after_any(pushback), random);
        (delay.max(pushback.unwrap_or_default())).max(self.least_delay())
    }

    /// Stops a call that cannot, or will not, wait for `delay`.
    fn check_delay(&self, delay: Duration, input: &Input<'_>) -> Result<(), Stop> {
        let (plan, verdict, pushback) = (input.plan, self.verdict(), self.round.pushback);
        let of_refusal =
            (verdict.retry_after()).filter(|_| verdict.is_self_imposed() && !delay.is_zero());
        let max_pushback = plan.max_pushback();
        if max_pushback.is_some() && pushback.max(of_refusal) > max_pushback {
            return Err(Stop::Because(StopReason::PushbackTooLong));
        }
        let needed = delay.saturating_add(plan.usual_latency(input.timestamp));
        let fits = match self.time.deadline {
            _ if input.now.plus(delay) == Elapsed::NEVER => false,
            Elapsed::NEVER => pushback <= Some(plan.longest_pushback()),
            _ if verdict.is_self_imposed() && verdict.is_out_of_time() => false,
            deadline => needed < deadline.since(input.now),
        };
        match fits {
            true => Ok(()),
            false if verdict.is_self_imposed() && !self.history.waited => {
                Err(Stop::Rejected(StopReason::DeadlineExceeded, None))
            }
            false => Err(Stop::Because(StopReason::DeadlineExceeded)),
        }
    }

    pub(super) fn retry_or_stop(&mut self, input: &Input<'_>) {
        let retry = match self.round.retry.map_or_else(|| self.decide(input), Ok) {
            Ok(retry) => retry,
            Err(stop) => return self.stop(stop, input),
        };
        let delay = retry.delay;
        if self.waits_out_refusal(input) {
            return self.wait_out_refusal(delay, input);
        }
        self.state = State::Backoff { began: input.now };
        self.begin_wait(input);
        (self.round.retry, self.history.latest_delay) = (Some(retry), delay);
        self.history.waited |= !delay.is_zero();
        let (attempt, verdict) = (self.summary.attempt_count, self.verdict());
        self.emit(
            EventKind::Retrying {
                attempt,
                verdict,
                delay,
            },
            input,
        );
        self.due = Some(Action::Retry(delay));
    }

    pub(super) fn stop(&mut self, stop: Stop, input: &Input<'_>) {
        let of_refusal =
            (self.verdict().retry_after()).filter(|_| self.verdict().is_self_imposed());
        self.summary.retry_after = self.round.pushback.max(of_refusal);
        self.end_wait(input);
        self.call_off_retry(input);
        let (began, mut until) = (input.now, input.now);
        match stop {
            Stop::Because(reason) => self.summary.reason = reason,
            Stop::Guarded(safeguard) => {
                self.summary.reason = StopReason::AttemptsExhausted;
                self.summary.safeguard = Some(safeguard);
                let attempt = self.summary.attempt_count;
                if safeguard.is_nested() {
                    self.emit(EventKind::NestedRetry { attempt }, input);
                }
            }
            Stop::Rejected(reason, retry_after) => {
                let pause = REJECTION_PAUSE.min(self.time.deadline.since(began));
                (self.summary.reason, until) = (reason, began.plus(pause));
                self.summary.retry_after = self.summary.retry_after.max(retry_after);
                self.round.is_rejected = true;
                self.emit(EventKind::Rejected { reason, pause }, input);
            }
        }
        self.state = State::Pausing { began, until };
        if until > began {
            self.begin_wait(input);
        }
    }

    pub(super) fn call_off_retry(&mut self, input: &Input<'_>) {
        if (self.round.retry.take()).is_some_and(|retry| retry.token == Token::Paid) {
            input.plan.refund();
        }
    }

    /// Emits an event about the result that is kept.
    pub(super) fn emit(&self, kind: EventKind, input: &Input<'_>) {
        let library = (self.round.kept.as_ref()).and_then(|kept| kept.error.as_ref());
        let about = library.map_or(About::Kept, About::Library);
        input.around.emit(kind, about);
    }
}

impl Retry {
    pub(super) fn pay(self, input: &Input<'_>) -> Result<Self, Stop> {
        let holds_back = input.plan.holds_back(input.around.criticality());
        (input.plan.spend(holds_back, input.timestamp))
            .map_err(|empty| Stop::Rejected(StopReason::BudgetExhausted, empty.retry_after))?;
        let token = Token::Paid;
        Ok(Self { token, ..self })
    }
}

impl Stop {
    pub(super) fn breaker(open: Rejection) -> Self {
        Self::Rejected(StopReason::DependencyUnavailable, open.retry_after)
    }
}
