//! Noticing that the runtime is late in waking the call, under `max_runtime_lag`.
//!
//! While an attempt is in flight the call asks to be woken now and then, and sees how late
//! that happens. So it needs no task of its own, and measures the runtime that it runs on.

use std::time::Duration;

use super::{Call, Input, RunningAttempt, State};
use crate::elapsed::Elapsed;

/// The time between two wake-ups grows to this part of the attempt's age, so that a long
/// attempt has few. Lateness that adds up to this part of its age spoils its timing.
const PART_OF_AGE: u32 = 4;

/// How late the wake-ups of a round have been.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Lag {
    /// The wake-up that has been asked for.
    due: Option<Elapsed>,
    /// The sum over those that were later than the policy allows.
    pub(super) total: Duration,
}

impl Lag {
    /// The call was not expected to be polled for `time`.
    pub(super) fn excuse(&mut self, time: Duration) {
        self.due = self.due.map(|due| due.plus(time));
    }
}

impl Call {
    /// When to wake the call, which otherwise needs no waking before `alarm`.
    pub(super) fn next_wake(&mut self, alarm: Elapsed, input: &Input<'_>) -> Elapsed {
        let Some(most) = input
            .watched_lag()
            .filter(|_| self.is_polled_when_woken(input))
        else {
            return alarm;
        };
        let began = self.running().map(|(_, copy)| copy.time.began).min();
        let age = input.now.since(began.unwrap_or(input.now));
        // Lateness in an earlier step, such as a queue, took none of this one's time.
        self.round.lag.total = self.round.lag.total.min(age);
        let next = input.now.plus(most.max(age / PART_OF_AGE));
        let due = self.round.lag.due.unwrap_or(next).min(alarm);
        // What is overdue already has been counted.
        self.round.lag.due = Some(due.max(input.now));
        due
    }

    /// Sees whether the wake-up that was asked for is overdue.
    pub(super) fn check_lag(&mut self, input: &Input<'_>) {
        let Some(due) = self.round.lag.due else {
            return;
        };
        let most = input
            .watched_lag()
            .filter(|_| self.is_polled_when_woken(input));
        let (lag, late) = (&mut self.round.lag, input.now.since(due));
        lag.due = most.and(lag.due).filter(|_| due > input.now);
        if most.is_some_and(|most| late > most) {
            lag.total = lag.total.saturating_add(late);
            input.plan.note_saturation(input.timestamp);
        }
    }

    /// Whether an attempt is in flight that is not an open stream, which its consumer polls at will.
    fn is_polled_when_woken(&self, input: &Input<'_>) -> bool {
        let reached = self.round.reached;
        matches!(self.state, State::Running)
            && self.running().count() > 0
            && !(input.body.is_stream() && (reached.opened || reached.delivered))
    }

    /// Whether the time that `attempt` has taken may be this process's doing.
    pub(super) fn is_saturated(&self, attempt: &RunningAttempt, input: &Input<'_>) -> bool {
        input.watched_lag().is_some()
            && (input.plan.is_saturated(input.timestamp)
                || self.round.lag.total > input.now.since(attempt.time.began) / PART_OF_AGE)
    }
}
