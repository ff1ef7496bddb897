//! The untyped half of a call: the short way to success, the way into the
//! driver, and what a dropped call leaves behind.

use std::pin::Pin;
use std::task::{Context, Poll};

use super::course::{Course, Denial, Stage};
use super::driver::{Driver, Landing, Progress, Slots};
use super::nesting;
use super::race::Alarms;
use super::timer::Timer;
use crate::ambient::{self, Entered, Marks, Saved};
use crate::failure::Summary;
use crate::log::Log;
use crate::policy::Plan;
use crate::{Error, EventKind, StopReason, Verdict, clock};

pub(super) struct Call<'p> {
    course: Course<'p>,
    progress: Option<Box<Progress>>,
}

impl<'p> Call<'p> {
    #[inline]
    pub(super) fn new(plan: Plan<'p>) -> Self {
        Self {
            course: Course::new(plan),
            progress: None,
        }
    }

    pub(super) fn plan(&mut self) -> &mut Plan<'p> {
        &mut self.course.plan
    }

    /// Enters the first attempt, started if the call is new, while nothing else has happened.
    pub(super) fn enter_lone_flight<'a>(&'a mut self, saved: &'a mut Saved) -> Option<Entered<'a>> {
        if self.course.stage == Stage::New
            && let Err(denial) = self.course.begin()
        {
            self.deny(denial);
        }
        let flight = self
            .course
            .first
            .as_mut()
            .filter(|_| self.progress.is_none())?;
        Some(ambient::enter(&mut flight.frame, saved))
    }

    #[cold]
    fn deny(&mut self, denial: Box<Denial>) {
        self.progress.get_or_insert_with(Progress::new).denial = Some(denial);
    }

    /// The lone flight succeeded.
    pub(super) fn succeed(&mut self, verdict: Verdict, report: Option<&mut Summary>) {
        self.course.stage = Stage::Done;
        if report.is_some() || !self.course.success_goes_unnoticed() {
            self.announce_success(verdict, report);
        }
        let inside = self
            .course
            .first
            .map_or(Marks::NONE, |flight| flight.frame.marks);
        self.course.first = None;
        ambient::call_finished(Marks::RAN.with(inside.lasting()));
    }

    #[inline(never)]
    fn announce_success(&self, verdict: Verdict, report: Option<&mut Summary>) {
        let (course, now) = (&self.course, clock::now());
        let Some(flight) = &course.first else {
            return;
        };
        let (record, reason) = (flight.record(verdict, now), StopReason::Succeeded);
        course.settle(flight, &record, false, None, now);
        course.emit(
            EventKind::Finished {
                reason,
                attempt_count: 1,
                duration: now.since(course.began),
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

    /// The lone flight is pending. Says whether the call is too, or the timer has fired.
    pub(super) fn suspend(&mut self, timer: Pin<&mut Timer>, cx: &mut Context<'_>) -> bool {
        let Some(flight) = &mut self.course.first else {
            return false;
        };
        flight.suspend();
        let alarm = Alarms::beside(flight.frame.end(), &self.course, None).first();
        let pending = timer.poll_until(alarm, cx).is_pending();
        if pending {
            self.course.suspend();
        }
        pending
    }

    pub(super) fn drive(
        &mut self,
        slots: &mut dyn Slots,
        timer: Pin<&mut Timer>,
        landed: Option<Landing>,
        cx: &mut Context<'_>,
    ) -> Poll<(Summary, Option<Error>)> {
        assert!(
            self.course.stage != Stage::Done,
            "a call was polled after it had finished"
        );
        let progress = self.progress.get_or_insert_with(Progress::new);
        let mut driver = Driver {
            course: &mut self.course,
            progress,
            slots,
            timer,
        };
        if let Some(landing) = landed {
            driver.land(0, landing);
        }
        driver.poll(cx)
    }

    /// Gives back what the call holds, and tells an enclosing attempt what it had done.
    #[cold]
    fn abandon(&mut self) {
        let (course, progress, now) = (&self.course, self.progress.as_deref(), clock::now());
        let hedges = progress.iter().flat_map(|progress| &progress.race.hedges);
        let flights = course.first.iter().chain(hedges.flatten());
        flights
            .clone()
            .for_each(|flight| course.abandon(flight, now));
        if progress.is_some_and(|progress| progress.paid) {
            course.refund();
        }
        ambient::mark(nesting::dropped(course, progress, flights));
        course.emit(
            EventKind::Dropped {
                attempt_count: course.attempts,
                duration: now.since(course.began),
            },
            None,
        );
    }
}

impl Drop for Call<'_> {
    #[inline]
    fn drop(&mut self) {
        if !matches!(self.course.stage, Stage::New | Stage::Done) {
            self.abandon();
        }
    }
}
