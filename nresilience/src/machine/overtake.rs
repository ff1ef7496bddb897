//! What becomes of a slow attempt: a timeout, a hedge, or a cut by the ceiling.

use super::{Action, Activity, BodyKind, Call, Cut, Footprint, Input, RunningAttempt};
use crate::elapsed::Elapsed;
use crate::{EventKind, HedgeGate};

impl Call {
    /// When an attempt next runs out of time, a hedge is due, or the ceiling is reached.
    pub(crate) fn alarm(&self, input: &Input<'_>) -> Elapsed {
        let (hedge, ceiling) = self.hedge_and_ceiling(input);
        let ends = self.running().map(|(_, copy)| copy.time.end(self.time));
        ends.fold(hedge.min(ceiling), Elapsed::min)
    }

    fn hedge_and_ceiling(&self, input: &Input<'_>) -> (Elapsed, Elapsed) {
        let (round, plan) = (&self.round, input.plan);
        let may_overtake = self.may_retry_a_timeout(input)
            && input.body.can_be_overtaken()
            && round.reached.answered.is_none();
        let latest = round.hedges.last().unwrap_or(&self.first);
        let Some(latest) = latest.filter(|it| may_overtake && it.is_in_body()) else {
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
            // Saturation stops only these. The copy of an overdue request stands for a retry.
            let is_saturated = (self.running()).any(|(_, copy)| self.is_saturated(&copy, input));
            match is_saturated {
                true => self.suppress_hedge(HedgeGate::Saturated, input),
                false => self.try_hedge(input),
            }
        } else if ceiling <= now {
            self.reach_ceiling(input);
        }
    }

    /// Cuts an attempt whose time is up, unless its timeout gives way.
    fn time_out(&mut self, mut attempt: RunningAttempt, input: &Input<'_>) -> RunningAttempt {
        let (time, waited) = (self.time, attempt.inner.waited(input.timestamp));
        attempt.time.leave_out(waited, time);
        self.reset_if_long(&attempt, input);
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
            self.copy_slow_request(&mut attempt, input);
        } else if could_give_way && alone {
            match self.decide(input) {
                Ok(retry) => self.round.retry = Some(retry),
                Err(_) => attempt.time.make_final(time),
            }
        }
        attempt.cut = (attempt.time.end(time) <= input.now).then_some(Cut::Timeout);
        attempt
    }

    /// A request that is overdue goes on, with a copy beside it.
    ///
    /// A call that waits has a deadline far too long to spend on a request that may be stuck.
    /// It looks again after each timeout, and leaves the request to be cut once a copy has failed.
    fn copy_slow_request(&mut self, attempt: &mut RunningAttempt, input: &Input<'_>) {
        let mut is_due_a_copy =
            self.round.pushback.is_none() && self.round.reached.answered.is_none();
        if !input.plan.waits() {
            attempt.time.make_final(self.time);
        } else if self.round.kept.is_none() {
            attempt.time.restart(self.time, input.now);
            is_due_a_copy &= self.running().all(|(_, copy)| copy.id <= attempt.id);
        } else {
            return;
        }
        if is_due_a_copy {
            self.try_hedge(input);
        }
    }

    fn try_hedge(&mut self, input: &Input<'_>) {
        if let Err(gate) = self.hedge(input) {
            self.suppress_hedge(gate, input);
        }
    }

    fn suppress_hedge(&mut self, gate: HedgeGate, input: &Input<'_>) {
        self.round.hedging_over = true;
        input.emit(EventKind::HedgeSuppressed { gate });
    }

    fn hedge(&mut self, input: &Input<'_>) -> Result<(), HedgeGate> {
        use HedgeGate::*;
        let (plan, now) = (input.plan, input.timestamp);
        let pass = |open: bool, gate| if open { Ok(()) } else { Err(gate) };
        pass(input.body != BodyKind::Exclusive, ExclusiveArgument)?;
        pass(self.may_overtake(input), NotRepeatable)?;
        pass(!input.is_draining(), Draining)?;
        let is_well = (self.targets.as_ref()).map_or_else(
            || plan.breaker_allows_hedges(now),
            |it| it.allow_hedges(input),
        );
        pass(is_well, Breaker)?;
        pass(plan.hedge_rate(|rate| rate.admits(now)), NotWinning)?;
        let holds_back = plan.holds_back(input.around.criticality());
        let is_stalled = plan.is_stalled(now) && !self.has_new_target(input);
        pass(!holds_back && !is_stalled, Budget)?;
        pass(plan.spend(false, now).is_ok(), Budget)?;
        let hedge = pass(self.claim_retrying(input), NotRepeatable)
            .and_then(|()| self.start_attempt(input).or(Err(Breaker)))
            .inspect_err(|_| plan.refund())?;
        self.round.hedges.push(Some(hedge));
        self.due = Some(Action::Start(self.round.hedges.len()));
        plan.hedge_rate(|rate| rate.started());
        let attempt = self.number(&hedge);
        input.emit(EventKind::HedgeStarted { attempt });
        Ok(())
    }

    /// Cuts the attempt if a retry is then decided, and one that is just as slow would fit.
    fn reach_ceiling(&mut self, input: &Input<'_>) {
        self.round.ceiling_passed = true;
        if let Some(attempt) = self.first
            && self.time.deadline.since(input.now) / 2 > input.now.since(attempt.time.began)
            && self.may_overtake(input)
            && !self.is_saturated(&attempt, input)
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
