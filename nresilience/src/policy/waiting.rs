//! A call's place among those that wait for its breaker or its budget.
//!
//! A waiter is woken only after the lock is released.

use std::task::{Context, Poll, Waker};

use super::Plan;
use crate::control::waiters::{Control, Place, Turn, Waiters};
use crate::timestamp::Timestamp;

impl Plan<'_> {
    fn waiters<R>(&self, control: Control, action: impl FnOnce(&mut Waiters) -> R) -> R {
        match control {
            Control::Breaker | Control::Targets(_) => self.breaker_state().waiters(control, action),
            Control::Budget => self.budget_state().waiters(control, action),
        }
    }

    pub(crate) fn waiter_count(&self, control: Control) -> usize {
        self.waiters(control, |waiters| waiters.len())
    }

    pub(crate) fn join_waiters(&self, control: Control, now: Timestamp) -> Place {
        self.waiters(control, |waiters| waiters.join(now))
    }

    pub(crate) fn ask_turn(&self, place: Place, now: Timestamp) -> Turn {
        let (turn, next) = self.waiters(place.control, |waiters| waiters.ask(place, now));
        next.into_iter().for_each(Waker::wake);
        turn
    }

    /// Ready if `place` should ask before the time that it was given.
    pub(crate) fn poll_called(&self, place: Place, cx: &Context<'_>) -> Poll<()> {
        let waker = cx.waker().clone();
        match self.waiters(place.control, |waiters| waiters.is_called(place, waker)) {
            (true, _) => Poll::Ready(()),
            (false, _) => Poll::Pending,
        }
    }

    pub(crate) fn leave_waiters(&self, place: Place, has_started: bool, now: Timestamp) {
        let next = self.waiters(place.control, |waiters| {
            if has_started {
                waiters.count_departure(now);
            }
            waiters.leave(place, now)
        });
        next.into_iter().for_each(Waker::wake);
    }
}
