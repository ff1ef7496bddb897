//! The short way: a first attempt that flies alone, and is no driver's business
//! unless it fails or its timer fires. And what a dropped call leaves behind.

use std::mem::ManuallyDrop;
use std::pin::Pin;
use std::task::Context;

use super::course::{Course, Denial, Flight, Stage};
use super::driver::Progress;
use super::nesting;
use super::race::Alarms;
use crate::attempt::{self, Marks, Saved};
use crate::elapsed::Elapsed;
use crate::failure::Summary;
use crate::log::Log;
use crate::time::Stopwatch;
use crate::time::Timer;
use crate::{EventKind, StopReason, Verdict, telemetry};

/// The lone flight, while it is the innermost attempt.
pub(super) struct Lone<'a, 'p> {
    course: &'a mut Course<'p>,
    saved: &'a Saved,
}

impl<'a, 'p> Lone<'a, 'p> {
    /// Enters the first attempt, and starts it if the call is new. The error says
    /// why it could not start, or nothing if it has ended.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn enter(
        course: &'a mut Course<'p>,
        saved: &'a mut Saved,
    ) -> Result<Self, Option<Box<Denial>>> {
        if course.stage == Stage::New {
            let watch = Stopwatch::start();
            course.watch = watch;
            if let Some(flight) = course.begin_plainly() {
                course.first = Some(flight);
                // From the local: reading back what was just written would stall.
                saved.enter(watch, &flight.frame);
                return Ok(Self { course, saved });
            }
            course.begin()?;
        }
        match &course.first {
            Some(flight) => saved.enter(course.watch, &flight.frame),
            None => return Err(None),
        }
        Ok(Self { course, saved })
    }

    #[inline]
    pub(super) fn succeed(self, verdict: Verdict, report: Option<&mut Summary>) {
        let Self { course, saved } = &mut *ManuallyDrop::new(self);
        course.stage = Stage::Done;
        if course.plan.count_success() {
            course.plan.deposit(crate::time::now());
        }
        if report.is_none()
            && saved.is_outermost()
            && course.plan.answer_changes_nothing()
            && !telemetry::may_hear_success(course.plan.policy)
        {
            attempt::leave_outermost();
            course.first = None;
        } else {
            course.succeed_in_company(saved, verdict, report);
        }
    }

    /// Its future is pending. Says whether the call is too, or the timer has fired.
    #[inline]
    pub(super) fn suspend(self, timer: Pin<&mut Timer>, cx: &mut Context<'_>) -> bool {
        let Self { course, saved } = &mut *ManuallyDrop::new(self);
        course.await_alone(saved, timer, cx)
    }
}

impl Drop for Lone<'_, '_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.course.leave_unsuccessful(self.saved);
    }
}

impl Course<'_> {
    fn leave(&mut self, saved: &Saved) -> Option<&mut Flight> {
        let flight = self.first.as_mut()?;
        saved.leave(&mut flight.frame);
        Some(flight)
    }

    #[cold]
    fn leave_unsuccessful(&mut self, saved: &Saved) {
        self.leave(saved);
    }

    /// A control, a listener or an enclosing attempt may care.
    fn succeed_in_company(
        &mut self,
        saved: &Saved,
        verdict: Verdict,
        report: Option<&mut Summary>,
    ) {
        let Some(&mut flight) = self.leave(saved) else {
            return;
        };
        self.first = None;
        if report.is_some()
            || !self.plan.answer_changes_nothing()
            || telemetry::hears_success(self.plan.policy)
        {
            self.announce_success(&flight, verdict, report);
        }
        attempt::call_finished(Marks::RAN.with(flight.frame.marks.lasting()));
    }

    fn announce_success(&self, flight: &Flight, verdict: Verdict, report: Option<&mut Summary>) {
        let now = self.now();
        let (record, reason) = (flight.record(verdict, now), StopReason::Succeeded);
        self.settle(flight, &record, false, None, now);
        self.emit(
            EventKind::Finished {
                reason,
                attempt_count: 1,
                duration: now.since(Elapsed::START),
            },
            None,
        );
        if let Some(report) = report {
            *report = Summary {
                reason,
                log: Log::One(record),
                attempt_count: 1,
                ..Summary::unknown()
            };
        }
    }

    fn await_alone(&mut self, saved: &Saved, timer: Pin<&mut Timer>, cx: &mut Context<'_>) -> bool {
        let Some(flight) = self.leave(saved) else {
            return false;
        };
        flight.suspend();
        let alarm = Alarms::beside(flight.frame.end(), self, None).first();
        let pending = timer.poll_until(self.watch, alarm, cx).is_pending();
        if pending {
            self.suspend();
        }
        pending
    }

    /// Gives back what a dropped call holds, and tells an enclosing attempt what it had done.
    #[cold]
    pub(super) fn abandon_all(&self, progress: Option<&Progress>) {
        let now = self.now();
        let hedges = progress.iter().flat_map(|progress| &progress.race.hedges);
        let flights = self.first.iter().chain(hedges.flatten());
        flights.clone().for_each(|flight| self.abandon(flight, now));
        if progress.is_some_and(|progress| progress.paid) {
            self.refund();
        }
        attempt::mark(nesting::dropped(self, progress, flights));
        self.emit(
            EventKind::Dropped {
                attempt_count: self.attempts,
                duration: now.since(Elapsed::START),
            },
            None,
        );
    }
}
