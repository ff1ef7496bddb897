//! What happens to an attempt that runs longer than is usual: a hedge, or the ceiling.

use super::course::{Course, Flight, Overlap};
use super::decide::{Decision, Round, decide};
use super::driver::Driver;
use super::land::Cut;
use crate::attempt::{Marks, Phase};
use crate::elapsed::Elapsed;
use crate::error::Cause;
use crate::{AttemptRecord, Criticality, Error, EventKind, HedgeGate, Verdict, drain, time};

/// The hedges beside the current attempt.
pub(super) struct Race {
    /// `None` once a hedge has ended.
    pub(super) hedges: Vec<Option<Flight>>,
    may_hedge: bool,
    may_cut: bool,
}

impl Race {
    pub(super) const NEW: Self = Self {
        hedges: Vec::new(),
        may_hedge: true,
        may_cut: true,
    };

    /// No more hedges start: one was suppressed, or a copy has ended.
    pub(super) fn end_hedging(&mut self) {
        self.may_hedge = false;
    }
}

const NEITHER: (Elapsed, Elapsed) = (Elapsed::NEVER, Elapsed::NEVER);

/// When the timer next has work.
#[derive(Clone, Copy)]
pub(super) struct Alarms {
    timeout: Elapsed,
    hedge: Elapsed,
    ceiling: Elapsed,
}

impl Alarms {
    /// `None` if nothing is in flight.
    pub(super) fn of(course: &Course<'_>, race: &Race) -> Option<Self> {
        let flights = course.first.iter().chain(race.hedges.iter().flatten());
        let timeout = flights.map(|flight| flight.frame.end()).min()?;
        Some(Self::beside(timeout, course, Some(race)))
    }

    /// The alarms of a call whose next attempt to time out does so at `timeout`.
    #[inline]
    pub(super) fn beside(timeout: Elapsed, course: &Course<'_>, race: Option<&Race>) -> Self {
        let (hedge, ceiling) = match course.plan.settings().measures_latency {
            true => Self::measured(course, race.unwrap_or(const { &Race::NEW })),
            false => NEITHER,
        };
        Self {
            timeout,
            hedge,
            ceiling,
        }
    }

    /// When a hedge is due, and when the ceiling is reached.
    #[inline(never)]
    fn measured(course: &Course<'_>, race: &Race) -> (Elapsed, Elapsed) {
        let plan = &course.plan;
        let latest = race.hedges.last().unwrap_or(&course.first);
        let Some(frame) = latest.map(|flight| flight.frame) else {
            return NEITHER;
        };
        if frame.phase != Phase::Body || course.attempts >= plan.attempts() || !plan.is_repeatable()
        {
            return NEITHER;
        }
        let hedge = plan.settings().layer.hedge.get().filter(|hedge| {
            race.may_hedge
                && race.hedges.len() + 1 < hedge.most_copies() as usize
                && !plan.holds_back(Criticality::current())
        });
        let ceiling = plan
            .settings()
            .layer
            .ceiling
            .get()
            .filter(|_| race.may_cut && race.hedges.is_empty());
        let now = time::now();
        let due =
            |after: Option<_>| after.map_or(Elapsed::NEVER, |after| frame.started.plus(after));
        plan.state().latency(|latency| {
            (
                due(hedge.and_then(|hedge| hedge.delay(&mut latency.for_hedge, now))),
                due(ceiling.and_then(|ceiling| ceiling.height(&mut latency.for_ceiling, now))),
            )
        })
    }

    #[inline]
    pub(super) fn first(&self) -> Elapsed {
        self.timeout.min(self.hedge).min(self.ceiling)
    }
}

impl Driver<'_, '_> {
    /// Does the first thing that is due.
    pub(super) fn ring(&mut self, alarms: Alarms, now: Elapsed) {
        if alarms.timeout <= now {
            self.all_slots().for_each(|slot| self.time_out(slot, now));
        } else if alarms.hedge <= now {
            if let Err(gate) = self.hedge(now) {
                self.progress.race.end_hedging();
                self.course.emit(EventKind::HedgeSuppressed { gate }, None);
            }
        } else {
            self.reach_ceiling(now);
        }
    }

    fn hedge(&mut self, now: Elapsed) -> Result<(), HedgeGate> {
        let (plan, moment) = (&self.course.plan, self.course.timestamp(now));
        let first = self.course.first.map(|flight| flight.frame);
        let pass = |open: bool, gate| if open { Ok(()) } else { Err(gate) };
        pass(
            self.course.overlap == Overlap::Allowed,
            HedgeGate::ExclusiveArgument,
        )?;
        pass(
            first.is_some_and(|frame| !frame.marks.has(Marks::LEAVE_ALONE)),
            HedgeGate::NotRepeatable,
        )?;
        pass(!drain::is_draining(), HedgeGate::Draining)?;
        pass(plan.breaker_allows_hedges(moment), HedgeGate::Breaker)?;
        pass(
            plan.state()
                .latency(|latency| latency.hedge_rate.admits(moment)),
            HedgeGate::NotWinning,
        )?;
        pass(plan.spend(false, moment).is_ok(), HedgeGate::Budget)?;
        let Ok(flight) = self
            .course
            .take_off(first.and_then(|frame| frame.previous), now)
        else {
            // Another thread opened the breaker just now.
            self.course.refund();
            return Err(HedgeGate::Breaker);
        };
        self.progress.race.hedges.push(Some(flight));
        self.course
            .plan
            .state()
            .latency(|latency| latency.hedge_rate.started());
        self.course.emit(
            EventKind::HedgeStarted {
                attempt: flight.frame.number,
            },
            None,
        );
        Ok(())
    }

    /// Cuts the attempt if, and only if, a retry is then decided.
    fn reach_ceiling(&mut self, now: Elapsed) {
        self.progress.race.may_cut = false;
        let Some(frame) = self.course.first.map(|flight| flight.frame) else {
            return;
        };
        let breaker = self.course.plan.breaker();
        if frame.marks.has(Marks::LEAVE_ALONE)
            || breaker.is_some_and(|(_, state)| !state.breaker_is_closed())
        {
            return;
        }
        let ran = now.since(frame.started);
        if self.course.deadline.since(now) <= ran.saturating_mul(2) {
            // A retry that is just as slow would not fit.
            return;
        }
        let round = Round {
            verdict: Verdict::TRANSIENT,
            ..Round::default()
        };
        if let retry @ Decision::Retry { .. } = decide(self.course, round, true, now) {
            // The attempt might still have succeeded, so it is no evidence.
            let error = Error::new(Cause::Ceiling(ran));
            self.cut(
                0,
                error,
                Cut {
                    by_deadline: false,
                    blameless: true,
                },
                now,
            );
            self.follow(retry, now);
        }
    }

    /// Drops the copies that are still in flight when `winner` has succeeded.
    pub(super) fn discard_losers(&mut self, winner: &AttemptRecord, now: Elapsed) {
        if winner.hedge {
            self.course
                .plan
                .state()
                .latency(|latency| latency.hedge_rate.won());
            self.course.emit(
                EventKind::HedgeWon {
                    attempt: winner.number,
                },
                None,
            );
        }
        for slot in self.all_slots() {
            self.cancel(slot, Marks::NONE);
            let Some(loser) = self.flight(slot).take() else {
                continue;
            };
            self.course.abandon(&loser, now);
            let mut record = loser.record(Verdict::refused(), now);
            (record.hedge, record.discarded) = (slot > 0, true);
            if slot == 0 {
                record.delay = self.progress.delay;
                // Leaving it out would drag the quantile down. It would have taken
                // longer than it ran, and taking it at twice that lets an estimate
                // that is too low rise in a few steps.
                self.course.measure(record.duration.saturating_mul(2), now);
            }
            self.progress.log.push(record);
            self.course.emit(
                EventKind::HedgeDiscarded {
                    attempt: record.number,
                },
                None,
            );
        }
    }
}
