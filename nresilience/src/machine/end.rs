//! The end of an attempt, and of the call.

use std::time::Duration;

use super::evidence::Ending;
use super::{About, Action, Activity, AttemptResult, BodyKind, Call, Cut, Footprint, Input};
use super::{Effect, Report, Retries, RunningAttempt, State, Wait};
use crate::control::breaker::Evidence;
use crate::control::timeout::Source;
use crate::elapsed::Elapsed;
use crate::error::Cause;
use crate::failure::Summary;
use crate::policy::Plan;
use crate::repeatable::Repeatable;
use crate::{
    AttemptRecord, Classify, Error, ErrorKind, EventKind, StopReason, Verdict, VerdictKind,
};

impl Call {
    /// What a first attempt's success reports, for a driver that has nobody else to tell.
    pub(crate) fn footprint_of_success(
        plan: &Plan<'_>,
        body: BodyKind,
        inner: Footprint,
    ) -> Report {
        let effect = body.effect(plan);
        let own = Footprint::of(effect, Retries::Left);
        (effect.activity(), inner.at_worst().merge(own))
    }

    /// The round has succeeded.
    pub(super) fn fund_budget(&mut self, input: &Input<'_>) {
        if std::mem::take(&mut self.round.was_paid) {
            input.plan.refund_success();
        }
        input.plan.fund_budget(|| input.timestamp);
    }

    /// The attempt in `slot` gave a result. Says whether to keep it, in place of any other.
    pub(crate) fn handle_result(
        &mut self,
        slot: usize,
        result: AttemptResult,
        input: &Input<'_>,
    ) -> bool {
        self.check_lag(input);
        self.drop_rivals_of_a_writer();
        let Some(mut attempt) = self.slot(slot).take_if(|attempt| attempt.cut.is_none()) else {
            return false;
        };
        let verdict = result.verdict;
        if verdict.is_local() && verdict.kind() == VerdictKind::Transient {
            // A call inside has run out of time, and so would a retry.
            self.round.out_of_time |= input.around.inherited().scope <= input.timestamp;
        }
        self.round.passes_on_failure |= attempt.passes_on_failure(verdict);
        if verdict.has_retries_spent() {
            // A call in the server's handler is nested in this attempt, though in another process.
            attempt.inner.retries = Retries::Spent;
        }
        let ending = self.ending(attempt, &result, input);
        let keep = self.conclude(slot, &attempt, result, ending, input);
        if verdict.is_ok() {
            if !(input.body.is_stream() && self.history.answered) {
                self.fund_budget(input);
            }
            self.cut_all_but(None, Cut::Lost);
        }
        if verdict.is_ok() && slot > 0 {
            input.plan.hedge_rate(|rate| rate.won());
            let attempt = self.number(&attempt);
            input.emit(EventKind::HedgeWon { attempt });
        }
        keep
    }

    /// The attempt in `slot` has been dropped, as an [`Action::Cancel`] asked. Says whether
    /// the library's error supersedes the result that is kept.
    pub(crate) fn handle_cancelled(&mut self, slot: usize, input: &Input<'_>) -> bool {
        let Some(attempt) = self.slot(slot).take() else {
            return false;
        };
        let cause = match attempt.cut {
            Some(Cut::Timeout) => attempt.time.cause(self.time),
            Some(Cut::Ceiling) => Cause::Ceiling(input.now.since(attempt.time.began)),
            Some(Cut::Lost) | None => {
                self.discard(slot, &attempt, input);
                return false;
            }
        };
        self.round.out_of_time |= input.now >= self.time.deadline;
        let ending = Ending::Dropped(self.allowance(&attempt, input));
        self.conclude(slot, &attempt, AttemptResult::library(cause), ending, input)
    }

    /// Notes how long the server has asked the call to stay away, if it has.
    fn hear_pushback(&mut self, verdict: Verdict, input: &Input<'_>) {
        let Some(pushback) = verdict.retry_after().filter(|_| !verdict.is_self_imposed()) else {
            return;
        };
        // Nothing else may limit a call that waits, so it backs off rather than spin.
        if pushback.is_zero() && input.plan.waits() {
            return;
        }
        self.round.pushback = self.round.pushback.max(Some(pushback));
        if input.plan.spares_pushbacks() && input.most_bodies() > 1 {
            self.history.counted = self.history.counted.saturating_sub(1);
        }
    }

    fn conclude(
        &mut self,
        slot: usize,
        attempt: &RunningAttempt,
        mut result: AttemptResult,
        ending: Ending,
        input: &Input<'_>,
    ) -> bool {
        let (verdict, plan) = (result.verdict, input.plan);
        let record = self.record(slot, attempt, verdict, input.now);
        self.summary.log.push(record);
        let was_read = self.round.reached.opened && input.body.is_stream();
        let is_whole = self.round.reached.answered.is_none() && !was_read;
        if verdict.is_ok() && slot == 0 && is_whole {
            self.measure(attempt, record.duration, input);
        } else if verdict.is_self_imposed() && slot > 0 {
            plan.refund();
        }
        if let Some(error) = &mut result.error {
            error.set_evidence(self.evidence(attempt, ending, input) != Evidence::Nothing);
        } else if verdict.is_self_imposed() && attempt.inner.retries == Retries::Refused {
            result.verdict = verdict.local();
        }
        let is_timeout = matches!(ending, Ending::Dropped(_)) || verdict.is_out_of_time();
        match self.evidence(attempt, ending, input) {
            Evidence::Failed(_) if is_timeout => {
                self.round.timed_out = true;
                plan.record_timeout(self.number(attempt), input.timestamp);
            }
            Evidence::Answered(_) | Evidence::AnsweredUntimed if !verdict.is_ok() => {
                plan.record_permanent_error();
            }
            _ => {}
        }
        let about = result.error.as_ref().map_or(About::Latest, About::Library);
        self.settle(attempt, ending, Some((record, about)), input);
        self.reset_if_long(attempt, input);
        self.restart_deadline(input);
        if let Some(targets) = &mut self.targets {
            targets.conclude(attempt, verdict, input);
        }
        self.hear_pushback(verdict, input);

        let round = &mut self.round;
        round.hedging_over = true;
        round.nested_retries_spent |= attempt.inner.at_worst().retries == Retries::Spent;
        round.stopped_before_body = !attempt.is_in_body();
        // A throttled response says more than a refusal of its retry that ends the call.
        let is_last =
            round.out_of_time || (verdict.is_out_of_time() && self.time.deadline != Elapsed::NEVER);
        if std::mem::take(&mut round.keeps_previous)
            && let Some(held) = self.previous
            && verdict.is_self_imposed()
            && is_last
        {
            let (verdict, error) = (held, None);
            (round.kept, round.out_of_time) = (Some(AttemptResult { verdict, error }), true);
        }
        let keep = (round.kept.as_ref()).is_none_or(|kept| kept.weight() <= result.weight());
        if keep {
            round.kept = Some(result);
        }
        keep
    }

    /// Ends a copy that lost its race.
    fn discard(&mut self, slot: usize, loser: &RunningAttempt, input: &Input<'_>) {
        self.settle(loser, Ending::Dropped(None), None, input);
        let mut record = self.record(slot, loser, Verdict::refused(), input.now);
        record.discarded = true;
        self.summary.log.push(record);
        if slot == 0 {
            // Leaving it out would drag the quantile down. It would have taken longer than
            // it ran, and taking it at twice that lets a low estimate rise in a few steps.
            self.measure(loser, record.duration.saturating_mul(2), input);
        }
        let attempt = self.number(loser);
        input.emit(EventKind::HedgeDiscarded { attempt });
    }

    fn measure(&self, attempt: &RunningAttempt, latency: Duration, input: &Input<'_>) {
        if !self.is_saturated(attempt, input) {
            input.plan.measure(latency, input.timestamp);
        }
    }

    fn record(
        &self,
        slot: usize,
        of: &RunningAttempt,
        verdict: Verdict,
        now: Elapsed,
    ) -> AttemptRecord {
        let delay = (slot == 0).then_some(self.history.latest_delay);
        AttemptRecord::new(self.number(of), verdict, delay, now.since(of.time.began))
    }

    /// Tells the enclosing attempts, the breaker and the listeners that `attempt` has ended.
    fn settle(
        &mut self,
        attempt: &RunningAttempt,
        ending: Ending,
        told: Option<(AttemptRecord, About<'_>)>,
        input: &Input<'_>,
    ) {
        let verdict = told.map_or(Verdict::TRANSIENT, |(record, _)| record.verdict);
        let trusts_proof = input.plan.repeatable() != Repeatable::Never;
        let (history, mut footprint) = (&mut self.history, Footprint::NONE);
        history.inner = history.inner.merge(attempt.inner.at_worst());
        if attempt.is_in_body() {
            history.started = true;
            history.reached |= !verdict.is_self_imposed();
            // Proof speaks of the work since the last progress. A reopened stream starts over.
            let is_undone = trusts_proof && attempt.inner.is_undone_by(verdict);
            self.summary.may_have_run |= !is_undone || self.round.reached.delivered;
            if !is_undone || history.answered {
                footprint.effect = input.body.effect(input.plan);
            }
        } else {
            history.waited |= input.now.since(attempt.time.began).as_millis() > 0;
            input.around.note(Wait::Ends(input.timestamp));
        }
        input.around.report(input.activity(), footprint);

        let evidence = self.evidence(attempt, ending, input);
        let record = |plan: &Plan<'_>| plan.record(attempt.ticket, evidence, input.timestamp);
        let transition = self.with_plan_of(attempt, input, record);
        let about = told.map_or(About::Nothing, |(_, about)| about);
        let ended = told.map(|(record, _)| record.event());
        for kind in ended.into_iter().chain(transition.map(EventKind::from)) {
            input.around.emit(kind, about);
        }
    }

    /// Begins a backoff or a pause. Unless a failure caused it, the enclosing attempts
    /// are not waiting for a dependency.
    pub(super) fn begin_wait(&mut self, input: &Input<'_>) {
        self.history.waiting = self.verdict().kind() == VerdictKind::Throttled;
        if self.history.waiting {
            input.around.note(Wait::Begins(input.timestamp));
        }
    }

    pub(super) fn end_wait(&mut self, input: &Input<'_>) {
        self.leave_place(false, input);
        let waited = match self.state {
            State::Backoff { began } | State::Waiting { began, .. } => input.now.since(began),
            State::Pausing { began, until } if until > began => input.now.since(began),
            State::Running | State::Pausing { .. } => return,
        };
        let left = (self.summary.retry_after.as_mut()).filter(|wait| **wait != Duration::MAX);
        if let Some(left) = left {
            *left = left.saturating_sub(waited);
        }
        if std::mem::take(&mut self.history.waiting) {
            input.around.note(Wait::Ends(input.timestamp));
        }
    }

    pub(super) fn finish(&mut self, input: &Input<'_>) -> Action {
        self.end_wait(input);
        self.summary.may_have_run |= self.history.answered;
        let error = (self.round.kept.as_ref()).and_then(|kept| kept.error.as_ref());
        let outrun = error.is_some_and(|error| error.kind() == ErrorKind::AlreadyStarted);
        let spent = match (self.summary.reason, self.time.source) {
            // The rival that got there first is not to make these retries again.
            _ if outrun => self.history.retrying,
            (StopReason::Succeeded, _) => false,
            // A server that says not to retry has denied them, whoever would make them.
            (StopReason::Permanent, _) => self.verdict().is_declined(),
            // The enclosing attempt would otherwise have dropped the call.
            (StopReason::DeadlineExceeded, Source::EnclosingAttempt) => self.history.retrying,
            (StopReason::DeadlineExceeded, Source::Scope)
                if input.around.inherited().scope_is_callers =>
            {
                self.history.retrying
            }
            _ => self.history.retrying || (self.history.reached && input.most_bodies() > 1),
        };
        let mut retries = Retries::spent_if(spent);
        let verdict = self.verdict();
        match (self.round.kept.as_mut()).and_then(|kept| kept.error.as_mut()) {
            Some(error) => self.summary.complete(error, input.plan.policy.name()),
            None if verdict.is_self_imposed() => retries = retries.max(Retries::Refused),
            None => {}
        }
        self.summary.give_up = self.give_up();
        self.emit(self.summary.event(input.now.since(Elapsed::START)), input);
        let summary = std::mem::replace(&mut self.summary, Summary::after(0));
        let error = self.round.kept.take().and_then(|kept| kept.error);
        Action::Finish(summary, error, self.last_report(retries))
    }

    /// The call is dropped, as its attempts have been. `allowance` is that of an
    /// enclosing call whose timeout is dropping it.
    pub(crate) fn handle_drop(&mut self, allowance: Option<Elapsed>, input: &Input<'_>) {
        self.check_lag(input);
        for slot in self.slots() {
            if let Some(attempt) = self.slot(slot).take() {
                self.settle(&attempt, Ending::Dropped(allowance), None, input);
            }
        }
        self.end_wait(input);
        self.call_off_retry(input);
        // A call that is only waiting for its first retry has not retried. That is how
        // an enclosing attempt finds it when the two have the same timeout.
        let (ended, footprint) = self.last_report(Retries::spent_if(self.history.retrying));
        input.around.report(ended, footprint);
        input.emit(EventKind::Dropped {
            attempt_count: self.summary.attempt_count,
            duration: input.now.since(Elapsed::START),
        });
    }

    fn last_report(&self, retries: Retries) -> Report {
        let own = Footprint::of(Effect::None, retries);
        let ended = self.history.retrying.then_some(Activity::Retrying);
        (ended, self.history.inner.merge(own))
    }
}

impl AttemptResult {
    pub(super) fn library(cause: Cause) -> Self {
        let error = Error::new(cause);
        let (verdict, error) = (error.verdict(), Some(error));
        Self { verdict, error }
    }

    /// Of the copies in a race, the call keeps the result that says most: a success, then
    /// a permanent error, an error of the caller's own, a timeout, and last a refusal.
    fn weight(&self) -> [bool; 4] {
        let is = |kind| self.verdict.kind() == kind;
        let (reached, own) = (!self.verdict.is_self_imposed(), self.error.is_none());
        [
            is(VerdictKind::Ok),
            is(VerdictKind::Permanent),
            reached,
            own,
        ]
    }
}
