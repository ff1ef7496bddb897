//! What an attempt says of its work while it runs, and what the call makes of that.

use std::time::Duration;

use super::{Activity, Call, Cut, Footprint, Input, RunningAttempt};
use crate::control::breaker::{Evidence, Ticket};
use crate::elapsed::Elapsed;
use crate::timestamp::Timestamp;

/// What an attempt has said since the call last heard from it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Progress {
    /// Its work is moving until then, which postpones a preset's bounds.
    pub(crate) moving: Option<Timestamp>,
    /// What it had done by then will not be done again.
    pub(crate) saved: Option<Timestamp>,
    /// Its stream is open, or it has sent a request that may be a stream's.
    pub(crate) opened: bool,
    /// Its stream has given an item.
    pub(crate) delivered: bool,
    /// Its stream has given an item that it can be reopened after.
    pub(crate) checkpoint: bool,
}

impl Progress {
    #[must_use]
    pub(crate) fn merge(self, other: Self) -> Self {
        Self {
            moving: self.moving.max(other.moving),
            saved: self.saved.max(other.saved),
            opened: self.opened || other.opened,
            delivered: self.delivered || other.delivered,
            checkpoint: self.checkpoint || other.checkpoint,
        }
    }
}

/// What the attempt of a round has said so far.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Reached {
    /// When the breaker last heard of an answer. The attempt's end then shows nothing.
    pub(super) answered: Option<Elapsed>,
    /// Whether a retry would go on from a later point.
    pub(super) advanced: bool,
    pub(super) opened: bool,
    /// The time that the dependency had to open the stream.
    pub(super) opening: Duration,
    /// What was then left of the deadline.
    left: Duration,
    pub(super) delivered: bool,
}

impl Call {
    /// The attempt in `slot` has said how it is getting on.
    pub(crate) fn handle_progress(&mut self, slot: usize, progress: Progress, input: &Input<'_>) {
        let Some(mut attempt) = self.slot(slot).filter(|attempt| attempt.cut.is_none()) else {
            return;
        };
        self.check_lag(input);
        let is_first_item = progress.delivered && !self.round.reached.delivered;
        self.round.reached.delivered |= progress.delivered;
        if progress.opened && !std::mem::replace(&mut self.round.reached.opened, true) {
            self.round.reached.left = self.time.deadline.since(input.now);
        }
        if progress.opened {
            self.round.reached.opening = attempt.had(input);
            input.plan.mark_unbounded(attempt.ticket);
        }
        if progress.saved.is_some() || is_first_item {
            self.hear_answer(&mut attempt, input);
            self.cut_all_but(Some(slot), Cut::Lost);
        }
        // Its retries have come to something, as those of a call that succeeds have.
        if is_first_item && std::mem::take(&mut self.history.retrying) {
            (input.around).report(Some(Activity::Retrying), Footprint::NONE);
        }
        if progress.saved.is_some() {
            self.history.inner = Footprint::NONE;
        }
        if progress.saved.is_some() || progress.checkpoint {
            (self.round.reached.advanced, self.history.counted) = (true, 1);
            if self.may_retry_a_timeout(input) {
                attempt.time.make_retryable();
            }
        }
        self.postpone_bounds(&mut attempt, progress, input);
        *self.slot(slot) = Some(attempt);
    }

    fn hear_answer(&mut self, attempt: &mut RunningAttempt, input: &Input<'_>) {
        let previous = self.round.reached.answered.replace(input.now);
        let had = previous.map_or_else(|| attempt.had(input), |then| input.now.since(then));
        let evidence = self.allow_for_lag(attempt, Evidence::Answered(had), input);
        // A ticket is good for one answer.
        let first = std::mem::replace(&mut attempt.ticket, Ticket::SPENT);
        let transition = self.with_plan_of(attempt, input, |plan| {
            let ticket = previous.map_or(Some(first), |_| plan.ticket_if_closed())?;
            plan.record(ticket, evidence, input.timestamp)
        });
        transition.inspect(|transition| input.emit((*transition).into()));
        // A stream succeeds here, since many are dropped or never end.
        if input.body.is_stream() && !self.history.answered {
            self.fund_budget(input);
        }
        self.history.answered = true;
    }

    fn postpone_bounds(
        &mut self,
        attempt: &mut RunningAttempt,
        progress: Progress,
        input: &Input<'_>,
    ) {
        let afresh = match self.round.reached.opened {
            true => Some(Elapsed::NEVER),
            false => progress.saved.map(|saved| input.elapsed(saved)),
        };
        let moving = progress.moving.map(|until| input.elapsed(until));
        if let Some(start) = afresh {
            attempt.time.restart(self.time, start);
        }
        if let Some(start) = moving.max(afresh) {
            self.time.postpone(start, input.imposed_deadline());
            attempt.time.postpone(self.time, start);
        }
    }

    /// The consumer of a stream, which this call is or runs in, has not polled it for `away`.
    /// That counts against no preset's bound, nor against the stream's own attempt timeout.
    pub(crate) fn handle_absence(&mut self, away: Duration, input: &Input<'_>) {
        self.time.extend(away, input.imposed_deadline());
        self.round.lag.excuse(away);
        let time = self.time;
        for slot in self.slots() {
            if let Some(attempt) = self.slot(slot)
                && (input.body.is_stream() || !time.timeout_is_written())
            {
                attempt.time.shift(away);
            }
        }
    }

    /// An attempt has ended. A preset's deadline has stood still if its stream was open, and
    /// starts afresh only if that has advanced. Otherwise a call that waits might never end.
    pub(super) fn restart_deadline(&mut self, input: &Input<'_>) {
        let reached = self.round.reached;
        if reached.opened && input.now < self.time.deadline {
            match reached.advanced {
                true => self.time.restart(input.now, input.imposed_deadline()),
                false => {
                    (self.time).move_to(input.now.plus(reached.left), input.imposed_deadline())
                }
            }
        }
    }

    /// Restarts the count and the backoff, if `attempt` has lasted for `reset_after`.
    pub(super) fn reset_if_long(&mut self, attempt: &RunningAttempt, input: &Input<'_>) {
        let is_long = |least| attempt.is_in_body() && attempt.had(input) >= least;
        if input.plan.reset_after().is_some_and(is_long) {
            self.history.counted = 1;
        }
    }
}
