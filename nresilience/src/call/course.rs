//! The course of a call: what even one that succeeds at once has to keep.

use std::cmp;
use std::fmt::Display;
use std::time::Duration;

use super::decide::Stop;
use crate::attempt::{self, Frame, Marks, Phase};
use crate::control::breaker::{Caller, Evidence, Rejection, Ticket};
use crate::elapsed::Elapsed;
use crate::error::Cause;
use crate::policy::Plan;
use crate::time::Stopwatch;
use crate::timestamp::Timestamp;
use crate::{AttemptRecord, EventKind, StopReason, Verdict, VerdictKind, drain, telemetry};

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Stage {
    /// Never polled.
    New,
    Done,
    /// An attempt is in flight, perhaps with hedges.
    Flying,
    /// Between attempts.
    Waiting,
    /// Decided, and serving its pause.
    Ending,
}

/// Where a call's deadline came from.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Origin {
    Policy,
    EnclosingAttempt,
    Scope,
    Drain,
}

impl Origin {
    /// Whether running into such a deadline is no evidence against the dependency.
    pub(super) fn is_blameless(self) -> bool {
        matches!(self, Self::Scope | Self::Drain)
    }
}

/// Whether two attempts of a call may run at once.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Overlap {
    /// They may.
    Allowed,
    /// They share a `&mut` argument.
    Forbidden,
}

/// An attempt in flight.
#[derive(Clone, Copy, Debug)]
pub(super) struct Flight {
    pub(super) frame: Frame,
    ticket: Ticket,
}

/// Why an attempt could not start.
pub(super) struct Denial {
    pub(super) stop: Stop,
    pub(super) cause: Cause,
}

pub(super) struct Course<'p> {
    pub(super) plan: Plan<'p>,
    pub(super) watch: Stopwatch,
    pub(super) deadline: Elapsed,
    /// The attempt whose future is held inline. Hedges fly beside it.
    pub(super) first: Option<Flight>,
    /// How many attempts have started.
    pub(super) attempts: u32,
    pub(super) origin: Origin,
    pub(super) stage: Stage,
    /// Whether the runtime has had a turn since the call began or last failed.
    pub(super) yielded: bool,
    pub(super) overlap: Overlap,
}

impl<'p> Course<'p> {
    #[inline]
    pub(super) fn new(plan: Plan<'p>, overlap: Overlap) -> Self {
        Self {
            plan,
            watch: Stopwatch::STOPPED,
            deadline: Elapsed::NEVER,
            first: None,
            attempts: 0,
            origin: Origin::Policy,
            stage: Stage::New,
            yielded: false,
            overlap,
        }
    }

    #[inline]
    pub(super) fn is_under_way(&self) -> bool {
        !matches!(self.stage, Stage::New | Stage::Done)
    }

    pub(super) fn now(&self) -> Elapsed {
        self.watch.now()
    }

    /// `lap` as the state that calls share counts time.
    pub(super) fn timestamp(&self, lap: Elapsed) -> Timestamp {
        self.watch.timestamp(lap)
    }

    /// Fixes the deadline of a call whose stopwatch has started, and starts the first attempt.
    pub(super) fn begin(&mut self) -> Result<(), Box<Denial>> {
        self.deadline = self.plan.bounds().deadline;
        let (imposed, origin) = self.imposed_deadline();
        let imposed = self.watch.elapsed(imposed);
        if imposed < self.deadline {
            (self.deadline, self.origin) = (imposed, origin);
        }
        self.stage = Stage::Flying;
        self.first = Some(self.take_off(None, Elapsed::START)?);
        Ok(())
    }

    /// As [`begin`](Self::begin), where the policy's own bounds hold and its breaker
    /// is closed. Otherwise it does nothing.
    #[inline(always)]
    pub(super) fn begin_plainly(&mut self) -> Option<Flight> {
        let (bounds, ticket) = self.plan.plain_start()?;
        if drain::is_draining() {
            return None;
        }
        (self.deadline, self.stage, self.attempts) = (bounds.deadline, Stage::Flying, 1);
        Some(self.flight(ticket, bounds.attempt_timeout, None, Elapsed::START))
    }

    /// The nearest deadline that is not the policy's own.
    fn imposed_deadline(&self) -> (Timestamp, Origin) {
        let drain = (drain::grace_ends(), Origin::Drain);
        if !self.plan.settings().ambient_deadline {
            return drain;
        }
        let inherited = attempt::inherited();
        // A tie goes to the first, because an enclosing attempt that obeys a scope has the same end.
        let nearer = |a, b| cmp::min_by_key(a, b, |&(moment, _): &(Timestamp, _)| moment);
        let scope = (inherited.scope, Origin::Scope);
        let attempt = (inherited.attempt, Origin::EnclosingAttempt);
        nearer(nearer(scope, attempt), drain)
    }

    /// Starts an attempt, if time and the breaker allow.
    pub(super) fn take_off(
        &mut self,
        previous: Option<Verdict>,
        now: Elapsed,
    ) -> Result<Flight, Box<Denial>> {
        let ticket = match self.plan.ticket_if_closed() {
            Some(ticket) if now < self.deadline => ticket,
            _ => self.ask_leave(now)?,
        };
        self.attempts += 1;
        Ok(self.flight(ticket, self.plan.bounds().attempt_timeout, previous, now))
    }

    #[inline(always)]
    fn flight(
        &self,
        ticket: Ticket,
        timeout: Elapsed,
        previous: Option<Verdict>,
        now: Elapsed,
    ) -> Flight {
        let frame = Frame {
            started: now,
            timeout_at: now.then(timeout),
            deadline: self.deadline,
            previous,
            number: self.attempts,
            phase: Phase::Body,
            marks: Marks::NONE,
            faults: self.plan.sandbox.faults_of(|| self.plan.policy.name()),
        };
        Flight { frame, ticket }
    }

    /// The time is up, or the breaker is not closed.
    #[cold]
    fn ask_leave(&self, now: Elapsed) -> Result<Ticket, Box<Denial>> {
        let deny = |stop, cause| Err(Box::new(Denial { stop, cause }));
        if now >= self.deadline {
            return deny(
                Stop::because(StopReason::DeadlineExceeded),
                self.deadline_cause(),
            );
        }
        let caller = Caller {
            task: attempt::task_id(),
            inside_probe: None,
        };
        match self.plan.admit(caller, self.timestamp(now)) {
            Ok((ticket, transition)) => {
                if let Some(transition) = transition {
                    self.emit(transition.into(), None);
                }
                Ok(ticket)
            }
            Err(Rejection {
                isolated,
                retry_after,
            }) => deny(
                Stop::rejected(StopReason::DependencyUnavailable, retry_after),
                if isolated {
                    Cause::BreakerIsolated
                } else {
                    Cause::BreakerOpen
                },
            ),
        }
    }

    pub(super) fn deadline_cause(&self) -> Cause {
        match self.origin {
            Origin::Policy => Cause::Deadline(self.deadline.since(Elapsed::START)),
            Origin::EnclosingAttempt | Origin::Scope => Cause::InheritedDeadline,
            Origin::Drain => Cause::GraceOver,
        }
    }

    /// Gives the controls what an attempt showed, and tells the listeners.
    /// A `blameless` failure is no evidence against the dependency.
    pub(super) fn settle(
        &self,
        flight: &Flight,
        record: &AttemptRecord,
        blameless: bool,
        error: Option<&dyn Display>,
        now: Elapsed,
    ) {
        let AttemptRecord {
            number,
            verdict,
            duration,
            ..
        } = *record;
        let evidence = match verdict.kind() {
            VerdictKind::Ok => Evidence::Answered(duration),
            VerdictKind::Transient if !blameless => Evidence::Failed(duration),
            _ => Evidence::Nothing,
        };
        let transition = self
            .plan
            .record(flight.ticket, evidence, self.timestamp(now));
        if verdict.is_ok() {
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
    pub(super) fn abandon(&self, flight: &Flight, now: Elapsed) {
        let frame = &flight.frame;
        let hung = attempt::marks().has(Marks::TIMED_OUT)
            && frame.phase == Phase::Body
            && !frame.marks.has(Marks::SHORTENED);
        let evidence = match hung {
            true => Evidence::Failed(now.since(frame.started)),
            false => Evidence::Nothing,
        };
        if let Some(transition) = self
            .plan
            .record(flight.ticket, evidence, self.timestamp(now))
        {
            self.emit(transition.into(), None);
        }
    }

    /// Adds the latency of an attempt that was not a hedge to the estimates.
    pub(super) fn measure(&self, latency: Duration, now: Elapsed) {
        if !self.plan.settings().measures_latency {
            return;
        }
        let (layer, now) = (&self.plan.settings().layer, self.timestamp(now));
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
        self.plan.refund();
    }

    /// Whether a second copy of this call would multiply its attempts or repeat
    /// work that must not be repeated.
    #[inline(never)]
    fn is_entangled(&self) -> bool {
        self.attempts > 1
            || self.stage != Stage::Flying
            || !self.plan.is_repeatable()
            || (self.first).is_some_and(|flight| flight.frame.marks.has(Marks::LEAVE_ALONE))
    }

    /// The call is about to return `Pending`.
    #[inline]
    pub(super) fn suspend(&mut self) {
        self.yielded = true;
        if attempt::is_in_attempt() && self.is_entangled() {
            attempt::mark(Marks::ENTANGLED);
        }
        #[cfg(feature = "redis")]
        attempt::notice::deliver(|notice| {
            let error = notice.error.as_ref().map(|error| error as &dyn Display);
            let (policy, state) = (self.plan.policy, self.plan.state());
            telemetry::emit_about(Some(&notice.limiter), policy, state, notice.kind, error);
        });
    }

    pub(super) fn emit(&self, kind: EventKind, error: Option<&dyn Display>) {
        telemetry::emit(self.plan.policy, self.plan.state(), kind, error);
    }
}

impl Flight {
    /// Its future returned `Pending`.
    #[inline]
    pub(super) fn suspend(&mut self) {
        if self.frame.phase != Phase::Body {
            self.frame.marks.insert(Marks::WAITED);
        }
    }

    pub(super) fn record(&self, verdict: Verdict, now: Elapsed) -> AttemptRecord {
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
