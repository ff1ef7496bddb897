//! The rules of one call, with no clock, no task and no futures.
//!
//! ```text
//!     ┌──── rejected ────► Waiting ◄── no token, ──┐
//!     │                     │   ▲      rejected    │
//!     │            its turn ▼   │ refused          │
//!   begin ── admitted ────► Running ─── retry ──► Backoff
//!     │                     │ ↺   ▲                │  │
//!     │ no time left,       │ │   └─── admitted ───┘  │ a drain, or the
//!     │ or rejected    stop │ hedge, progress,        │ retry is called off
//!     │                     ▼ cancel                  │
//!     └─────────────────► Pausing ◄───────────────────┘
//!                           │
//!                           ▼ finish
//! ```
//!
//! Only a call with `on_rejection = "wait"` enters `Waiting`, which its deadline or a drain ends.
//!
//! A driver calls [`Call::begin`], and runs the attempt in slot 0. Then it repeats:
//!
//! 1. Tell the call what happened: [`handle_result`](Call::handle_result),
//!    [`handle_progress`](Call::handle_progress), [`handle_absence`](Call::handle_absence),
//!    [`handle_cancelled`](Call::handle_cancelled) or [`handle_timeout`](Call::handle_timeout).
//! 2. Ask [`next_action`](Call::next_action), and obey.
//!
//! It ends with [`Action::Finish`], or in any state with [`Call::handle_drop`].

mod decide;
mod end;
mod evidence;
mod failover;
mod footprint;
mod give_up;
mod input;
mod lag;
mod overtake;
mod progress;
mod start;
#[cfg(test)]
mod tests;
mod wait;

use std::time::Duration;

pub(crate) use decide::REJECTION_PAUSE;
use decide::{Retry, Stop, Token};
use failover::Targets;
pub(crate) use footprint::{Activity, Effect, Footprint, Retries, Wait};
pub use input::BodyKind;
pub(crate) use input::{About, Inherited, Input, Surroundings};
use lag::Lag;
pub(crate) use progress::Progress;
use progress::Reached;

use crate::control::breaker::Ticket;
use crate::control::timeout::{AttemptTime, CallTime, Step};
use crate::control::waiters::Place;
use crate::elapsed::Elapsed;
use crate::failure::Summary;
use crate::{Error, StopReason, Verdict};

pub(crate) struct Call {
    state: State,
    pub(crate) time: CallTime,
    /// The attempt in slot 0. Its hedges have the slots from 1.
    pub(crate) first: Option<RunningAttempt>,
    round: Round,
    /// The verdict that led to the round.
    pub(crate) previous: Option<Verdict>,
    summary: Summary,
    history: History,
    targets: Option<Box<Targets>>,
    /// The action that a timeout has made due.
    due: Option<Action>,
}

#[derive(Clone, Copy, Debug)]
enum State {
    Running,
    Backoff {
        began: Elapsed,
    },
    /// It asks again at `until`: for its turn at a control, or without a `place` after a refusal.
    Waiting {
        began: Elapsed,
        until: Elapsed,
        place: Option<Place>,
    },
    /// The call has decided to stop, and a rejection first takes its time.
    Pausing {
        began: Elapsed,
        until: Elapsed,
    },
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct RunningAttempt {
    /// From 1. It runs ahead of the [number](Call::number) once a refusal has been waited out.
    pub(crate) id: u32,
    pub(crate) time: AttemptTime,
    /// What the calls inside its step have done.
    pub(crate) inner: Footprint,
    pub(crate) ticket: Ticket,
    pub(crate) cut: Option<Cut>,
    /// Whether a call inside it has given up, and said so.
    pub(crate) inner_gave_up: bool,
}

/// Why the call wants an attempt dropped.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Cut {
    Timeout,
    Ceiling,
    /// Another copy has succeeded, or has reached work that must not happen twice.
    Lost,
}

/// One attempt and the hedges beside it, until the next retry starts.
#[derive(Default)]
struct Round {
    /// Whether the previous result, a throttled response, is still there to be returned.
    keeps_previous: bool,
    /// Whether it began with a retry that cost a token.
    was_paid: bool,
    /// Whether an attempt of it waited for its dependency in vain.
    timed_out: bool,
    hedges: Vec<Option<RunningAttempt>>,
    hedging_over: bool,
    ceiling_passed: bool,
    /// The result that says most.
    kept: Option<AttemptResult>,
    /// The longest pushback that a copy received.
    pushback: Option<Duration>,
    out_of_time: bool,
    nested_retries_spent: bool,
    /// Whether an attempt failed, as far as can be told, because a call inside it gave up.
    passes_on_failure: bool,
    is_rejected: bool,
    stopped_before_body: bool,
    reached: Reached,
    lag: Lag,
    /// Whether it is a refusal that is waited out, and so will not have been an attempt.
    is_waived: bool,
    /// The retry that has been decided.
    retry: Option<Retry>,
}

/// What the attempts that have ended did.
#[derive(Default)]
struct History {
    inner: Footprint,
    /// The attempts that count against `attempts`, and set the backoff.
    counted: u32,
    /// The refusals that were waited out.
    waived: u32,
    /// Whether an attempt has made progress or given an item.
    answered: bool,
    /// Whether a body has started, and whether one got further than a refusal.
    started: bool,
    reached: bool,
    waited: bool,
    /// Whether its backoff or pause is a [`Wait`] to the enclosing attempts.
    waiting: bool,
    /// Whether the call has claimed [`Activity::Retrying`].
    retrying: bool,
    latest_delay: Duration,
}

#[derive(Debug)]
pub(crate) struct AttemptResult {
    pub(crate) verdict: Verdict,
    /// The library's error, if the attempt has no result of its own.
    pub(crate) error: Option<Error>,
}

/// What a driver must do next.
#[derive(Debug)]
pub(crate) enum Action {
    /// Start the attempt in this slot. Slot 0 supersedes the result that is kept, unless the
    /// call [keeps it](Call::keeps_previous).
    Start(usize),
    /// Drop the attempt in this slot, telling the calls inside it the allowance of a timeout.
    Cancel(usize, Option<Elapsed>),
    /// Tell `on_retry` of this delay.
    Retry(Duration),
    /// Run the attempts until this time.
    Run(Elapsed),
    /// Wait until this time, or until a drain begins.
    Backoff(Elapsed),
    /// Wait until this time, until a drain begins, or until the place is called.
    Wait(Elapsed, Option<Place>),
    Pause(Elapsed),
    /// Return the library's error, or else the result that is kept, and tell the enclosing attempts.
    Finish(Summary, Option<Error>, Report),
}

/// The activity that has ended, and the footprint to add.
pub(crate) type Report = (Option<Activity>, Footprint);

impl RunningAttempt {
    fn is_in_body(&self) -> bool {
        self.time.step == Step::Body
    }

    /// The time of its step so far, less any that was spent waiting in this process.
    fn had(&self, input: &Input<'_>) -> Duration {
        (input.now.since(self.time.began)).saturating_sub(self.inner.waited(input.timestamp))
    }
}

impl Call {
    /// A call whose first attempt, if it has one, has been running by itself.
    pub(crate) fn new(time: CallTime, first: Option<RunningAttempt>) -> Self {
        Self {
            state: State::Running,
            time,
            first,
            round: Round::default(),
            previous: None,
            summary: Summary::after(first.is_some().into()),
            history: History {
                counted: first.is_some().into(),
                ..History::default()
            },
            targets: None,
            due: None,
        }
    }

    pub(crate) fn slots(&self) -> std::ops::RangeInclusive<usize> {
        0..=self.round.hedges.len()
    }

    pub(crate) fn slot(&mut self, slot: usize) -> &mut Option<RunningAttempt> {
        match slot.checked_sub(1) {
            None => &mut self.first,
            Some(hedge) => &mut self.round.hedges[hedge],
        }
    }

    /// The number of an attempt of this round, as the caller knows it.
    pub(crate) fn number(&self, attempt: &RunningAttempt) -> u32 {
        attempt.id.saturating_sub(self.history.waived)
    }

    /// How many attempts have started, which is the number of the latest.
    pub(crate) fn attempt_count(&self) -> u32 {
        self.summary.attempt_count
    }

    pub(crate) fn is_running(&self, id: u32) -> bool {
        self.running().any(|(_, attempt)| attempt.id == id)
    }

    /// The attempts in flight, each with its slot.
    fn running(&self) -> impl Iterator<Item = (usize, RunningAttempt)> {
        let slots = [&self.first].into_iter().chain(&self.round.hedges);
        (slots.enumerate()).filter_map(|(slot, attempt)| Some((slot, (*attempt)?)))
    }

    pub(crate) fn next_action(&mut self, input: &Input<'_>) -> Action {
        self.check_lag(input);
        self.drop_rivals_of_a_writer();
        if let Some(action) = self.due.take() {
            return action;
        }
        if let Some((slot, attempt)) = self.running().find(|(_, copy)| copy.cut.is_some()) {
            return Action::Cancel(slot, self.allowance(&attempt, input));
        }
        match self.state {
            State::Running if self.running().count() > 0 => {
                return Action::Run(self.next_wake(self.alarm(input), input));
            }
            State::Running => self.retry_or_stop(input),
            State::Backoff { .. } | State::Waiting { .. } if input.is_draining() => {
                self.stop(Stop::Because(StopReason::Draining), input)
            }
            State::Backoff { began } => {
                return Action::Backoff(began.plus(self.history.latest_delay));
            }
            State::Waiting { until, place, .. } => {
                return Action::Wait(until.min(self.time.deadline), place);
            }
            State::Pausing { until, .. } => return Action::Pause(until),
        }
        self.next_action(input)
    }

    /// The time that the last action named has come.
    pub(crate) fn handle_timeout(&mut self, input: &Input<'_>) {
        self.check_lag(input);
        match self.state {
            State::Running => self.handle_alarm(input),
            State::Backoff { .. } => self.start_retry(input),
            State::Waiting { .. } => self.ask_turn(input),
            State::Pausing { .. } => self.due = Some(self.finish(input)),
        }
    }
}
