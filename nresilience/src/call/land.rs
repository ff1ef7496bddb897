//! The end of one attempt: by its own result, or by a timer.

use std::fmt::Display;
use std::time::Duration;

use super::decide::Round;
use super::driver::{Driver, Landing};
use crate::attempt::{self, Marks, Phase};
use crate::elapsed::Elapsed;
use crate::error::Cause;
use crate::{Classify, Error, VerdictKind};

/// How long before a deadline a dependency may give up on it, to leave time for its answer.
const LONGEST_RESERVE: Duration = Duration::from_secs(1);

/// What is known of an attempt that a timer ended.
#[derive(Clone, Copy)]
pub(super) struct Cut {
    pub(super) by_deadline: bool,
    /// Whether it is no evidence against the dependency.
    pub(super) blameless: bool,
}

impl Driver<'_, '_> {
    /// The attempt in `slot` ended by itself.
    pub(super) fn land(&mut self, slot: usize, landing: Landing) {
        let now = self.course.now();
        // A dependency that was told the caller's deadline reports it just before the
        // timer here would, and is as little to blame.
        let blameless = landing.verdict.is_out_of_time()
            && self.course.origin.is_blameless()
            && self.flight(slot).is_some_and(|flight| {
                let frame = flight.frame;
                frame.end() == frame.deadline && frame.deadline.since(now) <= LONGEST_RESERVE
            });
        let cut = Cut {
            by_deadline: false,
            blameless,
        };
        self.conclude(slot, landing, cut, now);
    }

    /// Cuts the attempt in `slot` if its time is up.
    pub(super) fn time_out(&mut self, slot: usize, now: Elapsed) {
        let Some(frame) = self
            .flight(slot)
            .map(|flight| flight.frame)
            .filter(|frame| frame.end() <= now)
        else {
            return;
        };
        let by_deadline = frame.end() == frame.deadline;
        let error = match frame.phase {
            Phase::Queued => Error::refused("the queue of a limiter", None),
            _ if by_deadline => Error::new(self.course.deadline_cause()),
            _ => {
                let timeout = self.course.plan.bounds().attempt_timeout;
                Error::new(Cause::AttemptTimeout(timeout.since(Elapsed::START)))
            }
        };
        // One impatient caller, or a slow hook, must not open the breaker for everyone.
        let blameless = (by_deadline && self.course.origin.is_blameless())
            || frame.phase != Phase::Body
            || frame.marks.has(Marks::SHORTENED);
        self.cut(
            slot,
            error,
            Cut {
                by_deadline,
                blameless,
            },
            now,
        );
    }

    pub(super) fn cut(&mut self, slot: usize, error: Error, cut: Cut, now: Elapsed) {
        self.cancel(slot, Marks::TIMED_OUT.when(!cut.blameless));
        self.conclude(
            slot,
            Landing {
                verdict: error.verdict(),
                error: Some(error),
            },
            cut,
            now,
        );
    }

    /// Drops the future inside its frame, so that calls and permits inside it can
    /// see `why`, and can say what they had done.
    pub(super) fn cancel(&mut self, slot: usize, why: Marks) {
        if let Some(mut flight) = *self.flight(slot) {
            flight.frame.marks.insert(why);
            attempt::within(self.course.watch, &mut flight.frame, || {
                self.slots.cancel(slot)
            });
            *self.flight(slot) = Some(flight);
        }
    }

    fn conclude(&mut self, slot: usize, landing: Landing, cut: Cut, now: Elapsed) {
        let Some(flight) = self.flight(slot).take() else {
            return;
        };
        let (verdict, marks) = (landing.verdict, flight.frame.marks);
        let mut record = flight.record(verdict, now);
        match slot {
            0 => record.delay = self.progress.delay,
            _ => record.hedge = true,
        }
        let stayed_here = verdict.is_self_imposed() || verdict.is_not_carried_out();
        let ran = flight.frame.phase == Phase::Body && (!stayed_here || marks.has(Marks::RAN));
        self.progress.may_have_run |= ran;
        self.progress.has_waited |= marks.has(Marks::WAITED);
        self.progress.log.push(record);
        if verdict.is_ok() && self.course.plan.count_success() {
            self.course.plan.deposit(self.course.timestamp(now));
        }
        if record.hedge && verdict.is_self_imposed() {
            self.course.refund();
        }

        let caller_gave_up =
            marks.has(Marks::EXPIRED) && attempt::inherited().scope <= self.course.timestamp(now);
        let library = landing.error.as_ref().map(|error| error as &dyn Display);
        let text = library.or_else(|| self.slots.fresh_text());
        self.course
            .settle(&flight, &record, cut.blameless || caller_gave_up, text, now);

        self.keep_the_better(landing, marks, cut.by_deadline || caller_gave_up);
        self.progress.race.end_hedging();
        if verdict.is_ok() {
            self.discard_losers(&record, now);
        }
    }

    /// Of the copies in a race, the call holds the result that says most: a
    /// success, then a permanent error, an error of the caller's own, a timeout,
    /// and last a local refusal.
    fn keep_the_better(&mut self, landing: Landing, marks: Marks, by_deadline: bool) {
        let weight = |verdict: crate::Verdict, own: bool| {
            let is = |kind| verdict.kind() == kind;
            (
                is(VerdictKind::Ok),
                is(VerdictKind::Permanent),
                !verdict.is_self_imposed(),
                own,
            )
        };
        let progress = &mut *self.progress;
        let held = progress
            .round
            .map(|round| weight(round.verdict, progress.error.is_none()));
        let round = progress.round.get_or_insert_with(Round::default);
        round.marks.insert(marks);
        round.cut_by_deadline |= by_deadline;
        if held > Some(weight(landing.verdict, landing.error.is_none())) {
            self.slots.drop_fresh();
        } else {
            (round.verdict, progress.error) = (landing.verdict, landing.error);
            self.slots.hold_fresh();
        }
    }
}
