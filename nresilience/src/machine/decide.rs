//! Whether to retry, hedge, wait or stop.

use std::time::Duration;

use super::{
    About, Action, Activity, BodyKind, Call, Cut, Footprint, Input, RunningAttempt, State,
};
use crate::control::breaker::Rejection;
use crate::control::timeout::Step;
use crate::elapsed::Elapsed;
use crate::repeatable::Repeatable;
use crate::{EventKind, HedgeGate, Safeguard, StopReason, Verdict, VerdictKind};

/// How long a rejection waits before it is reported, so that a caller in a tight
/// loop cannot spin a core.
pub(crate) const REJECTION_PAUSE: Duration = Duration::from_millis(100);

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
        self.summary.attempt_count < input.most_bodies()
            && input.plan.repeatable() == Repeatable::Always
    }

    /// What forbids another attempt. `running` is the footprint of one that is still in flight.
    pub(super) fn safeguard(&self, running: Footprint, input: &Input<'_>) -> Option<Safeguard> {
        if self.summary.may_have_run && input.plan.repeatable() != Repeatable::Always {
            return Some(Safeguard::NotRepeatable);
        }
        let inner = self.history.inner.merge(input.around.spawned());
        (inner.merge(running)).safeguard(self.verdict(), input.plan.retries_nested())
    }

    pub(super) fn claim_retrying(&mut self, input: &Input<'_>) -> bool {
        self.history.retrying = self.history.retrying || input.around.claim(Activity::Retrying);
        self.history.retrying
    }

    /// The first rule that applies decides. The budget comes last, so that a token
    /// is spent only on a retry that is going to happen.
    fn decide(&mut self, input: &Input<'_>) -> Result<(Duration, bool), Stop> {
        let (plan, verdict, pushback) = (input.plan, self.verdict(), self.round.pushback);
        let attempts = self.summary.attempt_count;
        let most = match input.body {
            BodyKind::Consuming if !self.history.started => plan.attempts(),
            _ => input.most_bodies(),
        };
        match (verdict.kind(), self.safeguard(Footprint::NONE, input)) {
            (VerdictKind::Ok, _) => Err(Stop::Because(StopReason::Succeeded)),
            (VerdictKind::Permanent, _) => Err(Stop::Because(StopReason::Permanent)),
            _ if self.round.out_of_time => Err(Stop::Because(StopReason::DeadlineExceeded)),
            _ if attempts >= most => Err(Stop::Because(StopReason::AttemptsExhausted)),
            (_, Some(safeguard)) => Err(Stop::Guarded(safeguard)),
            _ if input.is_draining() => Err(Stop::Because(StopReason::Draining)),
            _ => Ok(()),
        }?;

        let backoff = plan.backoff();
        let delay = backoff.delay(attempts, verdict.after_any(pushback), input.around.random());
        let delay = delay.max(pushback.unwrap_or_default());
        let needed = delay.saturating_add(plan.usual_latency(input.timestamp));
        let fits = match self.time.deadline {
            _ if input.now.plus(delay) == Elapsed::NEVER => false,
            Elapsed::NEVER => pushback <= Some(backoff.longest_pushback()),
            _ if verdict.is_self_imposed() && verdict.is_out_of_time() => false,
            deadline => needed < deadline.since(input.now),
        };
        if !fits && verdict.is_self_imposed() && !self.history.waited {
            return Err(Stop::Rejected(StopReason::DeadlineExceeded, None));
        } else if !fits {
            return Err(Stop::Because(StopReason::DeadlineExceeded));
        }
        if let Some(open) = plan.rejection_after(delay, input.timestamp) {
            return Err(Stop::breaker(open));
        }
        // A new call would not know of the pushback, so to wait it out is to be retrying.
        if pushback.is_some() && !self.claim_retrying(input) {
            return Err(Stop::Guarded(Safeguard::ParallelRetries));
        }
        // Behind a hold, the server's own quota paces the retries.
        let paid = !verdict.is_self_imposed() && !verdict.is_held();
        let holds_back = plan.holds_back(input.around.criticality());
        if paid && let Err(empty) = plan.spend(holds_back, input.timestamp) {
            return Err(Stop::Rejected(
                StopReason::BudgetExhausted,
                empty.retry_after,
            ));
        }
        Ok((delay, paid))
    }

    pub(super) fn retry_or_stop(&mut self, input: &Input<'_>) {
        let (delay, paid) = match self.round.retry.map_or_else(|| self.decide(input), Ok) {
            Ok(retry) => retry,
            Err(stop) => return self.stop(stop, input),
        };
        self.state = State::Backoff { began: input.now };
        self.begin_wait(input);
        (self.round.retry, self.history.latest_delay) = (Some((delay, paid)), delay);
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
        self.summary.retry_after = self.round.pushback.max(self.verdict().retry_after());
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
                self.emit(EventKind::Rejected { reason, pause }, input);
            }
        }
        self.state = State::Pausing { began, until };
        if until > began {
            self.begin_wait(input);
        }
    }

    pub(super) fn call_off_retry(&mut self, input: &Input<'_>) {
        if let Some((_, true)) = self.round.retry.take() {
            input.plan.refund();
        }
    }

    /// Emits an event about the result that is kept.
    pub(super) fn emit(&self, kind: EventKind, input: &Input<'_>) {
        let library = (self.round.kept.as_ref()).and_then(|kept| kept.error.as_ref());
        let about = library.map_or(About::Kept, About::Library);
        input.around.emit(kind, about);
    }

    /// When an attempt next runs out of time, a hedge is due, or the ceiling is reached.
    pub(crate) fn alarm(&self, input: &Input<'_>) -> Elapsed {
        let (hedge, ceiling) = self.hedge_and_ceiling(input);
        let ends = self.running().map(|(_, copy)| copy.time.end(self.time));
        ends.fold(hedge.min(ceiling), Elapsed::min)
    }

    fn hedge_and_ceiling(&self, input: &Input<'_>) -> (Elapsed, Elapsed) {
        let (round, plan) = (&self.round, input.plan);
        let may_overtake = self.may_retry_a_timeout(input) && input.body != BodyKind::Blocking;
        let latest = round.hedges.last().unwrap_or(&self.first);
        let Some(latest) = latest.filter(|it| may_overtake && it.time.step == Step::Body) else {
            return (Elapsed::NEVER, Elapsed::NEVER);
        };
        let (hedge, ceiling) =
            plan.hedge_delay_and_ceiling(round.hedges.len() + 1, input.timestamp);
        let no_hedge = round.hedging_over || plan.holds_back(input.around.criticality());
        let no_ceiling = round.ceiling_passed || !round.hedges.is_empty();
        let due = |after, never| {
            if never {
                Elapsed::NEVER
            } else {
                latest.time.began.plus(after)
            }
        };
        (due(hedge, no_hedge), due(ceiling, no_ceiling))
    }

    /// Does the first thing that is due.
    pub(super) fn handle_alarm(&mut self, input: &Input<'_>) {
        let (time, now, (hedge, ceiling)) = (self.time, input.now, self.hedge_and_ceiling(input));
        let overdue = self.running().find(|(_, copy)| copy.time.end(time) <= now);
        if let Some((slot, attempt)) = overdue {
            *self.slot(slot) = Some(self.time_out(attempt, input));
        } else if hedge <= now {
            self.try_hedge(input);
        } else if ceiling <= now {
            self.reach_ceiling(input);
        }
    }

    /// Cuts an attempt whose time is up, unless its timeout gives way.
    fn time_out(&mut self, mut attempt: RunningAttempt, input: &Input<'_>) -> RunningAttempt {
        let (time, waited) = (self.time, attempt.inner.waited(input.timestamp));
        attempt.time.leave_out(waited, time);
        // A retry would only go to the back of the queue that has taken the attempt's time.
        let queued =
            attempt.inner.is_waiting() || waited > time.allowance.since(Elapsed::START) / 2;
        let guarded = self.safeguard(attempt.inner, input).is_some();
        if queued || guarded || !self.may_retry_a_timeout(input) {
            attempt.time.make_final(time);
        }
        let alone = self.running().count() == 1 && self.round.kept.is_none();
        let could_give_way = attempt.time.could_give_way(time, input.now);
        if could_give_way && matches!(input.body, BodyKind::Request | BodyKind::Keyed) {
            attempt.time.make_final(time);
            if self.round.pushback.is_none() {
                self.try_hedge(input);
            }
        } else if could_give_way && alone {
            match self.decide(input) {
                Ok(retry) => self.round.retry = Some(retry),
                Err(_) => attempt.time.make_final(time),
            }
        }
        attempt.cut = (attempt.time.end(time) <= input.now).then_some(Cut::Timeout);
        attempt
    }

    fn try_hedge(&mut self, input: &Input<'_>) {
        if let Err(gate) = self.hedge(input) {
            self.round.hedging_over = true;
            input.emit(EventKind::HedgeSuppressed { gate });
        }
    }

    fn hedge(&mut self, input: &Input<'_>) -> Result<(), HedgeGate> {
        use HedgeGate::*;
        let (plan, now) = (input.plan, input.timestamp);
        let pass = |open: bool, gate| if open { Ok(()) } else { Err(gate) };
        pass(input.body != BodyKind::Exclusive, ExclusiveArgument)?;
        pass(self.may_overtake(input), NotRepeatable)?;
        pass(!input.is_draining(), Draining)?;
        pass(plan.breaker_allows_hedges(now), Breaker)?;
        pass(plan.hedge_rate(|rate| rate.admits(now)), NotWinning)?;
        pass(plan.spend(false, now).is_ok(), Budget)?;
        let hedge = pass(self.claim_retrying(input), NotRepeatable)
            .and_then(|()| self.start_attempt(input).or(Err(Breaker)))
            .inspect_err(|_| plan.refund())?;
        self.round.hedges.push(Some(hedge));
        self.due = Some(Action::Start(self.round.hedges.len()));
        plan.hedge_rate(|rate| rate.started());
        let attempt = hedge.number;
        input.emit(EventKind::HedgeStarted { attempt });
        Ok(())
    }

    /// Cuts the attempt if a retry is then decided, and one that is just as slow would fit.
    fn reach_ceiling(&mut self, input: &Input<'_>) {
        self.round.ceiling_passed = true;
        if let Some(attempt) = self.first
            && self.time.deadline.since(input.now) / 2 > input.now.since(attempt.time.began)
            && self.may_overtake(input)
            && input.plan.ticket_if_closed().is_some()
            && let Ok(retry) = self.decide(input)
        {
            self.round.retry = Some(retry);
            self.cut_all_but(None, Cut::Ceiling);
        }
    }

    /// Whether another copy may begin before those in flight have ended. Not even
    /// `retry_nested` allows that beside unrepeatable work or retries.
    fn may_overtake(&self, input: &Input<'_>) -> bool {
        let inner = self.running().map(|(_, copy)| copy.inner);
        let inner = inner.fold(input.around.spawned(), Footprint::merge);
        !inner.excludes_any(false)
    }

    /// A copy that has reached unrepeatable work is the only one that can finish
    /// the job, and must not be dropped because another returned first.
    pub(super) fn drop_rivals_of_a_writer(&mut self) {
        let writes = |inner: Footprint| inner.excludes(Activity::Writing, false);
        let writer = (self.running()).find(|(_, copy)| copy.cut.is_none() && writes(copy.inner));
        if let Some((writer, _)) = writer {
            self.cut_all_but(Some(writer), Cut::Lost);
        }
    }

    pub(super) fn cut_all_but(&mut self, spared: Option<usize>, cut: Cut) {
        for slot in self.slots().filter(|slot| Some(*slot) != spared) {
            if let Some(attempt) = self.slot(slot) {
                attempt.cut = Some(cut);
            }
        }
    }
}

impl Stop {
    pub(super) fn breaker(open: Rejection) -> Self {
        Self::Rejected(StopReason::DependencyUnavailable, open.retry_after)
    }
}
