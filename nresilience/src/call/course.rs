//! The course of a call: what even one that succeeds at once has to keep.

use std::fmt::Display;
use std::time::Duration;

use super::decide::Stop;
use crate::ambient::{self, Frame, Marks, Phase};
use crate::control::breaker::{Sample, Ticket, Transition};
use crate::error::Cause;
use crate::moment::Moment;
use crate::policy::Plan;
use crate::{AttemptRecord, EventKind, StopReason, Verdict, VerdictKind, clock, drain, telemetry};

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Stage {
    /// Never polled.
    New,
    /// An attempt is in flight, perhaps with hedges.
    Flying,
    /// Between attempts.
    Waiting,
    /// Decided, and serving its pause.
    Ending,
    Done,
}

/// Where a call's deadline came from.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Origin {
    Policy,
    EnclosingAttempt,
    Scope,
    Drain,
}

/// An attempt in flight.
#[derive(Clone, Copy, Debug)]
pub(super) struct Flight {
    pub(super) frame: Frame,
    ticket: Option<Ticket>,
}

pub(super) struct Course<'p> {
    pub(super) plan: Plan<'p>,
    pub(super) began: Moment,
    pub(super) deadline: Moment,
    /// The attempt whose future is held inline. Hedges fly beside it.
    pub(super) first: Option<Flight>,
    /// How many attempts have started.
    pub(super) attempts: u32,
    pub(super) origin: Origin,
    pub(super) stage: Stage,
    /// Whether the runtime has had a turn since the call began or last failed.
    pub(super) yielded: bool,
}

impl<'p> Course<'p> {
    #[inline]
    pub(super) fn new(plan: Plan<'p>) -> Self {
        Self {
            plan,
            began: Moment::NEVER,
            deadline: Moment::NEVER,
            first: None,
            attempts: 0,
            origin: Origin::Policy,
            stage: Stage::New,
            yielded: false,
        }
    }

    /// Fixes the deadline, and starts the first attempt.
    #[inline]
    pub(super) fn begin(&mut self) -> Result<(), Box<(Stop, Cause)>> {
        let now = clock::now();
        self.began = now;
        self.deadline = now.plus_nanos(self.plan.bounds().deadline);
        if self.plan.settings.ambient_deadline {
            // In this order, because an enclosing attempt that obeys a scope has the same end.
            let inherited = ambient::inherited();
            self.shorten(inherited.scope, Origin::Scope);
            self.shorten(inherited.attempt, Origin::EnclosingAttempt);
        }
        self.shorten(drain::grace_ends(), Origin::Drain);
        self.stage = Stage::Flying;
        self.launch(None, now)
    }

    #[inline]
    fn shorten(&mut self, deadline: Moment, origin: Origin) {
        if deadline < self.deadline {
            (self.deadline, self.origin) = (deadline, origin);
        }
    }

    /// Starts an attempt that is not a hedge, if time and the breaker allow.
    #[inline]
    pub(super) fn launch(
        &mut self,
        previous: Option<Verdict>,
        now: Moment,
    ) -> Result<(), Box<(Stop, Cause)>> {
        self.first = Some(self.take_off(previous, now)?);
        Ok(())
    }

    #[inline]
    pub(super) fn take_off(
        &mut self,
        previous: Option<Verdict>,
        now: Moment,
    ) -> Result<Flight, Box<(Stop, Cause)>> {
        if now >= self.deadline {
            return Err(Box::new((
                Stop::because(StopReason::DeadlineExceeded),
                self.deadline_cause(),
            )));
        }
        let mut ticket = None;
        if let Some((breaker, state)) = self.plan.breaker() {
            let (admission, transition) = state.admit(breaker, now).map_err(|rejection| {
                let cause = if rejection.isolated {
                    Cause::BreakerIsolated
                } else {
                    Cause::BreakerOpen
                };
                Box::new((
                    Stop::rejected(StopReason::DependencyUnavailable, rejection.retry_after),
                    cause,
                ))
            })?;
            ticket = Some(admission);
            if let Some(transition) = transition {
                self.emit(transition.into(), None);
            }
        }
        self.attempts += 1;
        let frame = Frame {
            started: now,
            timeout_at: now.plus_nanos(self.plan.bounds().attempt_timeout),
            deadline: self.deadline,
            previous,
            number: self.attempts,
            phase: Phase::Body,
            marks: Marks::NONE,
            #[cfg(feature = "testing")]
            faults: self.plan.faults(),
        };
        Ok(Flight { frame, ticket })
    }

    pub(super) fn deadline_cause(&self) -> Cause {
        match self.origin {
            Origin::Policy => Cause::Deadline(self.deadline.since(self.began)),
            Origin::EnclosingAttempt | Origin::Scope => Cause::InheritedDeadline,
            Origin::Drain => Cause::GraceOver,
        }
    }

    /// Whether a success would change no state, and nobody is listening.
    #[inline]
    pub(super) fn success_goes_unnoticed(&self) -> bool {
        let plan = &self.plan;
        !plan.settings.measures_latency
            && plan
                .breaker()
                .is_none_or(|(breaker, state)| state.breaker_ignores_success(breaker))
            && plan
                .budget()
                .is_none_or(|(_, state)| state.bucket_is_full())
            && !telemetry::hears_success(plan.policy)
    }

    /// Gives the controls what an attempt showed, and tells the listeners.
    /// A `blameless` failure is no evidence against the dependency.
    pub(super) fn settle(
        &self,
        flight: &Flight,
        record: &AttemptRecord,
        blameless: bool,
        error: Option<&dyn Display>,
        now: Moment,
    ) {
        let AttemptRecord {
            number,
            verdict,
            duration,
            ..
        } = *record;
        let sample = match verdict.kind() {
            VerdictKind::Ok => Some(Sample {
                failed: false,
                duration,
            }),
            VerdictKind::Transient if !blameless => Some(Sample {
                failed: true,
                duration,
            }),
            _ => None,
        };
        let transition = self.return_ticket(flight, sample, now);
        if verdict.is_ok() {
            if let Some((budget, state)) = self
                .plan
                .budget()
                .filter(|(_, state)| !state.bucket_is_full())
            {
                state.bucket(|bucket| bucket.deposit(budget, now));
            }
            if !record.hedge {
                self.measure(duration, now);
            }
        }
        self.emit(
            EventKind::Attempt {
                attempt: number,
                verdict,
                duration,
            },
            error,
        );
        if let Some(transition) = transition {
            self.emit(transition.into(), error);
        }
    }

    /// Ends an attempt that was dropped. It is evidence only if an enclosing
    /// attempt timed out on it, or a hung dependency would never open a nested breaker.
    pub(super) fn abandon(&self, flight: &Flight, now: Moment) {
        let frame = &flight.frame;
        let hung = ambient::frame().marks.has(Marks::TIMED_OUT)
            && frame.phase == Phase::Body
            && !frame.marks.has(Marks::SHORTENED);
        let sample = hung.then(|| Sample {
            failed: true,
            duration: now.since(frame.started),
        });
        if let Some(transition) = self.return_ticket(flight, sample, now) {
            self.emit(transition.into(), None);
        }
    }

    fn return_ticket(
        &self,
        flight: &Flight,
        sample: Option<Sample>,
        now: Moment,
    ) -> Option<Transition> {
        let (ticket, (breaker, state)) = (flight.ticket?, self.plan.breaker()?);
        if sample.is_none_or(|sample| !sample.failed) && state.breaker_ignores_success(breaker) {
            return None;
        }
        state.circuit(|circuit| circuit.settle(breaker, ticket, sample, now, clock::random))
    }

    /// Adds the latency of an attempt that was not a hedge to the estimates.
    pub(super) fn measure(&self, latency: Duration, now: Moment) {
        if !self.plan.settings.measures_latency {
            return;
        }
        let layer = &self.plan.settings.layer;
        self.plan.state().latency(|estimates| {
            if let Some(hedge) = layer.hedge.get() {
                estimates
                    .for_hedge
                    .record(latency, hedge.measured_over(), now);
            }
            if let Some(ceiling) = layer.ceiling.get() {
                estimates
                    .for_ceiling
                    .record(latency, ceiling.measured_over(), now);
            }
        });
    }

    /// Returns the token of a retry or hedge that never reached the dependency.
    pub(super) fn refund(&self) {
        if let Some((_, state)) = self.plan.budget() {
            state.bucket(|bucket| bucket.refund());
        }
    }

    /// Whether running this call a second time would multiply its attempts or
    /// repeat work that must not be repeated.
    #[inline]
    pub(super) fn is_entangled(&self) -> bool {
        let inside = Marks::SPENT
            .with(Marks::UNREPEATABLE)
            .with(Marks::ENTANGLED);
        self.attempts > 1
            || self.stage != Stage::Flying
            || !self.plan.is_repeatable()
            || self
                .first
                .is_some_and(|flight| flight.frame.marks.has(inside))
    }

    /// The call is about to return `Pending`.
    #[inline]
    pub(super) fn suspend(&mut self) {
        self.yielded = true;
        if self.is_entangled() {
            ambient::mark(Marks::ENTANGLED);
        }
        #[cfg(feature = "redis")]
        ambient::notice::deliver(|kind, error| self.emit(kind, error));
    }

    pub(super) fn emit(&self, kind: EventKind, error: Option<&dyn Display>) {
        telemetry::emit(self.plan.policy, self.plan.state(), kind, error);
    }
}

impl Flight {
    /// Runs `action` as this attempt.
    #[inline]
    pub(super) fn within<R>(&mut self, action: impl FnOnce() -> R) -> R {
        let _entered = ambient::enter(&mut self.frame);
        action()
    }

    /// Its future returned `Pending`.
    #[inline]
    pub(super) fn suspend(&mut self) {
        self.frame
            .marks
            .insert(Marks::WAITED.when(self.frame.phase != Phase::Body));
    }

    pub(super) fn record(&self, verdict: Verdict, now: Moment) -> AttemptRecord {
        AttemptRecord {
            number: self.frame.number,
            verdict,
            delay: Duration::ZERO,
            duration: now.since(self.frame.started),
            hedge: false,
            discarded: false,
        }
    }
}
