//! The loop of a call whose first attempt did not simply succeed.

use std::fmt::Display;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::sync::futures::Notified;

use super::course::{Course, Denial, Flight, Stage};
use super::decide::{Decision, REJECTION_PAUSE, Round, Stop, decide};
use super::nesting;
use super::race::{Alarms, Race};
use crate::attempt;
use crate::elapsed::Elapsed;
use crate::failure::Summary;
use crate::log::Log;
use crate::time::Timer;
use crate::{Error, EventKind, StopReason, Verdict, drain};

/// The typed half of a call: its futures and its results. Slot 0 is the inline
/// attempt, and the rest are its hedges.
pub(super) trait Slots {
    /// Polls the attempt in `slot`, starting it if it is new. A result of its own
    /// becomes the fresh one.
    fn poll(&mut self, slot: usize, cx: &mut Context<'_>) -> Poll<Landing>;
    /// Drops the attempt in `slot`.
    fn cancel(&mut self, slot: usize);
    /// Replaces the held result with the fresh one, which may be none.
    fn hold_fresh(&mut self);
    fn drop_fresh(&mut self);
    fn fresh_text(&self) -> Option<&dyn Display>;
    fn held_text(&self) -> Option<&dyn Display>;
    /// Calls `on_retry` with the held result.
    fn retrying(&mut self, delay: Duration);
}

/// How an attempt ended.
pub(super) struct Landing {
    pub(super) verdict: Verdict,
    /// The library's error, if the attempt has no result of its own.
    pub(super) error: Option<Error>,
}

/// The state of a call that has failed or hedged.
pub(super) struct Progress {
    pub(super) log: Log,
    pub(super) race: Race,
    /// How the latest attempt ended, once it or a hedge has.
    pub(super) round: Option<Round>,
    /// The library's error, when no result of the caller's own is held.
    pub(super) error: Option<Error>,
    pub(super) may_have_run: bool,
    pub(super) has_waited: bool,
    /// The delay before the latest attempt, or the pause before the end.
    pub(super) delay: Duration,
    delay_began: Elapsed,
    /// Whether the retry that is being waited for cost a token.
    pub(super) paid: bool,
    next_drain: Option<Pin<Box<Notified<'static>>>>,
    pub(super) stop: Stop,
}

impl Progress {
    pub(super) fn new() -> Self {
        Self {
            log: Log::Empty,
            race: Race::NEW,
            round: None,
            error: None,
            may_have_run: false,
            has_waited: false,
            delay: Duration::ZERO,
            delay_began: Elapsed::NEVER,
            paid: false,
            next_drain: None,
            stop: Stop::because(StopReason::Succeeded),
        }
    }
}

pub(super) struct Driver<'a, 'p> {
    pub(super) course: &'a mut Course<'p>,
    pub(super) progress: &'a mut Progress,
    pub(super) slots: &'a mut dyn Slots,
    pub(super) timer: Pin<&'a mut Timer>,
}

impl Driver<'_, '_> {
    /// Ready with the summary, and the library's error if no result is held.
    /// The lone flight may just have been denied, or have landed.
    pub(super) fn poll(
        &mut self,
        denial: Option<Box<Denial>>,
        landed: Option<Landing>,
        cx: &mut Context<'_>,
    ) -> Poll<(Summary, Option<Error>)> {
        if let Some(landing) = landed {
            self.land(0, landing);
        }
        if let Some(denial) = denial {
            self.progress.error = Some(Error::new(denial.cause));
            self.stop(denial.stop, Elapsed::START);
        }
        if self.advance(cx).is_pending() {
            self.course.suspend();
            return Poll::Pending;
        }
        Poll::Ready(self.finish())
    }

    /// Goes through the stages. Ready when the last pause has been served.
    fn advance(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        loop {
            match self.course.stage {
                Stage::Flying => ready!(self.fly(cx)),
                Stage::Waiting => ready!(self.wait(cx)),
                _ => return self.serve_delay(cx),
            }
        }
    }

    pub(super) fn flight(&mut self, slot: usize) -> &mut Option<Flight> {
        match slot.checked_sub(1) {
            None => &mut self.course.first,
            Some(hedge) => &mut self.progress.race.hedges[hedge],
        }
    }

    pub(super) fn all_slots(&self) -> std::ops::RangeInclusive<usize> {
        0..=self.progress.race.hedges.len()
    }

    /// Polls the attempts in flight. Ready when the stage has changed.
    fn fly(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        while self.course.stage == Stage::Flying {
            for slot in self.all_slots() {
                self.poll_slot(slot, cx);
            }
            let Some(alarms) = Alarms::of(self.course, &self.progress.race) else {
                let (round, now) = (self.progress.round.unwrap_or_default(), self.course.now());
                self.follow(
                    decide(self.course, round, self.progress.has_waited, now),
                    now,
                );
                break;
            };
            ready!(
                self.timer
                    .as_mut()
                    .poll_until(self.course.watch, alarms.first(), cx)
            );
            self.ring(alarms, self.course.now().max(alarms.first()));
        }
        Poll::Ready(())
    }

    fn poll_slot(&mut self, slot: usize, cx: &mut Context<'_>) {
        let Some(mut flight) = *self.flight(slot) else {
            return;
        };
        let watch = self.course.watch;
        let polled = attempt::within(watch, &mut flight.frame, || self.slots.poll(slot, cx));
        if polled.is_pending() {
            flight.suspend();
        }
        *self.flight(slot) = Some(flight);
        if let Poll::Ready(landing) = polled {
            self.land(slot, landing);
        }
    }

    pub(super) fn follow(&mut self, decision: Decision, now: Elapsed) {
        self.progress.race = Race::NEW;
        let (delay, paid) = match decision {
            Decision::Retry { delay, paid } => (delay, paid),
            Decision::Stop(stop) => return self.stop(stop, now),
        };
        self.course.stage = Stage::Waiting;
        self.course.yielded = false;
        let progress = &mut *self.progress;
        (progress.delay, progress.delay_began, progress.paid) = (delay, now, paid);
        progress.has_waited |= !delay.is_zero();
        let verdict = progress.round.unwrap_or_default().verdict;
        self.emit(EventKind::Retrying {
            attempt: self.course.attempts,
            verdict,
            delay,
        });
        self.slots.retrying(delay);
    }

    /// Waits between attempts. Ready when the stage has changed.
    fn wait(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let next_drain = self
            .progress
            .next_drain
            .get_or_insert_with(|| Box::pin(drain::next_drain()));
        if next_drain.as_mut().poll(cx).is_ready() || drain::is_draining() {
            self.call_off_retry(Stop::because(StopReason::Draining), self.course.now());
            return Poll::Ready(());
        }
        ready!(self.serve_delay(cx));
        let now = self.course.now();
        let previous = self.progress.round.map(|round| round.verdict);
        match self.course.take_off(previous, now) {
            Ok(flight) => {
                self.course.first = Some(flight);
                self.course.stage = Stage::Flying;
                let progress = &mut *self.progress;
                (progress.round, progress.error, progress.next_drain) = (None, None, None);
                progress.paid = false;
                // Nothing is fresh, so this drops the superseded result.
                self.slots.hold_fresh();
            }
            Err(denial) => self.call_off_retry(denial.stop, now),
        }
        Poll::Ready(())
    }

    fn call_off_retry(&mut self, stop: Stop, now: Elapsed) {
        if std::mem::take(&mut self.progress.paid) {
            self.course.refund();
        }
        self.stop(stop, now);
    }

    /// Serves the delay or the pause, and gives the runtime a turn even if it is zero.
    fn serve_delay(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if !self.progress.delay.is_zero() && !self.course.plan.sandbox.skips_delays() {
            let end = self.progress.delay_began.plus(self.progress.delay);
            ready!(self.timer.as_mut().poll_until(self.course.watch, end, cx));
        }
        if !self.course.yielded {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        Poll::Ready(())
    }

    fn stop(&mut self, mut stop: Stop, now: Elapsed) {
        self.course.stage = Stage::Ending;
        let pushback = self
            .progress
            .round
            .and_then(|round| round.verdict.retry_after());
        // A call that ends while it waits has already served some of the pushback.
        let served = now.since(self.progress.delay_began);
        let pushback = match self.progress.next_drain.take() {
            Some(_) => pushback.map(|pushback| pushback.saturating_sub(served)),
            None => pushback,
        };
        stop.retry_after = stop.retry_after.max(pushback);
        let pause = if stop.rejected {
            REJECTION_PAUSE.min(self.course.deadline.since(now))
        } else {
            Duration::ZERO
        };
        (
            self.progress.stop,
            self.progress.delay,
            self.progress.delay_began,
        ) = (stop, pause, now);
        if stop.nested {
            self.emit(EventKind::NestedRetry {
                attempt: self.course.attempts,
            });
        }
        if stop.rejected {
            self.emit(EventKind::Rejected {
                reason: stop.reason,
                pause,
            });
        }
    }

    fn finish(&mut self) -> (Summary, Option<Error>) {
        let now = self.course.now();
        self.course.stage = Stage::Done;
        let (course, progress) = (&*self.course, &mut *self.progress);
        let Stop {
            reason,
            rejected,
            retry_after,
            ..
        } = progress.stop;
        let retry_after = retry_after.map(|wait| match rejected && wait != Duration::MAX {
            true => wait.saturating_sub(now.since(progress.delay_began)),
            false => wait,
        });
        if let Some(error) = &mut progress.error {
            error.complete(
                course.plan.policy.name(),
                retry_after,
                progress.may_have_run,
            );
        }
        let summary = Summary {
            reason,
            log: std::mem::take(&mut progress.log),
            attempt_count: course.attempts,
            retry_after,
            may_have_run: progress.may_have_run,
        };
        attempt::call_finished(nesting::finished(self.course, self.progress));
        let duration = now.since(Elapsed::START);
        self.emit(EventKind::Finished {
            reason,
            attempt_count: self.course.attempts,
            duration,
        });
        (summary, self.progress.error.take())
    }

    /// Emits an event about the error that the call holds.
    pub(super) fn emit(&self, kind: EventKind) {
        let library = self
            .progress
            .error
            .as_ref()
            .map(|error| error as &dyn Display);
        self.course
            .emit(kind, library.or_else(|| self.slots.held_text()));
    }
}
