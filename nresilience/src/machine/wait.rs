//! Waiting where another call would be rejected.

use std::time::Duration;

use super::decide::Stop;
use super::{Call, Input, State, Wait};
use crate::control::waiters::{Control, INTERVAL, Place};
use crate::elapsed::Elapsed;
use crate::{EventKind, StopReason, WaitReason};

impl Call {
    /// Whether the round has ended in a refusal that the call waits out, using no attempt.
    pub(super) fn waits_out_refusal(&self, input: &Input<'_>) -> bool {
        input.plan.waits()
            && self.verdict().is_self_imposed()
            && self.round.hedges.is_empty()
            && !self.round.nested_retries_spent
    }

    /// How long it waits before it asks again. Refusals do not lengthen that, since to ask
    /// costs the dependency nothing.
    pub(super) fn delay_of_refusal(&self, input: &Input<'_>) -> Duration {
        let (backoff, verdict, random) =
            (input.plan.backoff(), self.verdict(), input.around.random());
        let delay = backoff.delay(1, verdict, random).max(INTERVAL);
        // A nested breaker tells all its callers the same time, and has no queue of them.
        let spread = INTERVAL - backoff.or_defaults().jitter.apply(INTERVAL, random);
        match verdict.is_local() {
            true => delay.saturating_add(spread),
            false => delay,
        }
    }

    pub(super) fn wait_out_refusal(&mut self, delay: Duration, input: &Input<'_>) {
        (self.round.is_waived, self.history.waited) = (true, true);
        self.history.counted = self.history.counted.saturating_sub(1);
        self.wait(WaitReason::Refusal, input.now.plus(delay), None, input);
    }

    /// An attempt could not start.
    pub(super) fn wait_or_stop(&mut self, stop: Stop, input: &Input<'_>) {
        let (control, reason) = match stop {
            _ if !input.plan.waits() || input.is_draining() => return self.stop(stop, input),
            Stop::Rejected(StopReason::DependencyUnavailable, _) => {
                if let Some(targets) = &mut self.targets {
                    targets.wait_for_any();
                }
                (self.breakers(), WaitReason::Breaker)
            }
            Stop::Rejected(StopReason::BudgetExhausted, _) => (Control::Budget, WaitReason::Budget),
            _ => return self.stop(stop, input),
        };
        if self.place().is_none_or(|place| place.control != control) {
            self.leave_place(false, input);
            let place = input.plan.join_waiters(control, input.timestamp);
            self.wait(reason, input.now.plus(INTERVAL), Some(place), input);
        }
    }

    /// What the call waits for when no breaker admits it.
    pub(super) fn breakers(&self) -> Control {
        (self.targets.as_ref()).map_or(Control::Breaker, |it| Control::Targets(it.hash))
    }

    /// A wait that follows a backoff or another wait continues it.
    fn wait(
        &mut self,
        reason: WaitReason,
        until: Elapsed,
        place: Option<Place>,
        input: &Input<'_>,
    ) {
        let began = match self.state {
            State::Backoff { began } | State::Waiting { began, .. } => began,
            State::Running | State::Pausing { .. } => input.now,
        };
        self.state = State::Waiting {
            began,
            until,
            place,
        };
        if !std::mem::replace(&mut self.history.waiting, true) {
            input.around.note(Wait::Begins(input.timestamp));
        }
        self.emit(EventKind::Waiting { reason }, input);
    }

    /// Tries to start, if its turn has come.
    pub(super) fn ask_turn(&mut self, input: &Input<'_>) {
        if let State::Waiting {
            until,
            place: Some(place),
            ..
        } = &mut self.state
            && input.now < self.time.deadline
        {
            let turn = input.plan.ask_turn(*place, input.timestamp);
            *until = input.elapsed(turn.next);
            if !turn.has_come {
                return;
            }
        }
        self.start_retry(input);
    }

    /// How many waiters a call that waits must not overtake. One with a place asks only in its turn.
    pub(super) fn waiters_ahead(&self, control: Control, input: &Input<'_>) -> usize {
        match self.place() {
            _ if !input.plan.waits() => 0,
            Some(place) if place.control == control => 0,
            _ => input.plan.waiter_count(control),
        }
    }

    /// Pays for the retry of a call that waits, which leaves that until it is about to start.
    pub(super) fn pay_if_owed(&mut self, input: &Input<'_>) -> Result<(), Stop> {
        if let Some(retry) = self
            .round
            .retry
            .filter(|retry| retry.token == super::Token::Owed)
        {
            let ahead = self.waiters_ahead(Control::Budget, input);
            if !input.plan.has_tokens_beyond(ahead, input.timestamp) {
                return Err(Stop::Rejected(StopReason::BudgetExhausted, None));
            }
            self.round.retry = Some(retry.pay(input)?);
        }
        Ok(())
    }

    fn place(&self) -> Option<Place> {
        match self.state {
            State::Waiting { place, .. } => place,
            _ => None,
        }
    }

    pub(super) fn leave_place(&mut self, has_started: bool, input: &Input<'_>) {
        if let State::Waiting { place, .. } = &mut self.state
            && let Some(place) = place.take()
        {
            (input.plan).leave_waiters(place, has_started, input.timestamp);
        }
    }
}
