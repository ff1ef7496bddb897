//! A first attempt that runs alone. It needs no allocation, and reaches the driver
//! only if it fails, spawns a task, or is still running when its timer fires.

use std::pin::Pin;
use std::sync::Arc;
use std::task::Context;

use super::driver::DriverState;
use super::setup::Setup;
use crate::attempt::{Entered, SharedFootprint};
use crate::control::breaker::Ticket;
use crate::control::timeout::{AttemptTime, CallTime, Source};
use crate::elapsed::Elapsed;
use crate::failure::Summary;
use crate::machine::{Action, AttemptResult, BodyKind, Call, Footprint, RunningAttempt};
use crate::policy::Plan;
use crate::time::{self, Stopwatch, Timer};
use crate::{Verdict, drain, telemetry};

/// A call, as far as it does not depend on any type.
pub(super) struct Progress<'p> {
    pub(super) setup: Setup<'p>,
    pub(super) stage: Stage,
}

pub(super) enum Stage {
    New,
    Done,
    Alone(FirstAttempt),
    Driven(Box<DriverState>),
}

/// As little as the call must keep of it, since this is in every future.
#[derive(Clone, Copy)]
pub(super) struct FirstAttempt {
    time: AttemptTime,
    inner: Footprint,
    ticket: Ticket,
    deadline: Elapsed,
    source: Source,
}

impl FirstAttempt {
    #[inline(always)]
    fn pack(time: CallTime, attempt: &RunningAttempt) -> Self {
        Self {
            time: attempt.time,
            inner: attempt.inner,
            ticket: attempt.ticket,
            deadline: time.deadline,
            source: time.source,
        }
    }

    #[inline(always)]
    fn unpack(&self, plan: &Plan<'_>) -> (CallTime, RunningAttempt) {
        let mut attempt = RunningAttempt::new(1, self.ticket, self.time);
        attempt.inner = self.inner;
        (
            CallTime::new(plan.bounds(), (self.deadline, self.source)),
            attempt,
        )
    }
}

impl<'p> Progress<'p> {
    #[inline]
    pub(super) fn new(plan: Plan<'p>, body: BodyKind, has_fallback: bool) -> Self {
        let watch = Stopwatch::STOPPED;
        Self {
            setup: Setup {
                plan,
                watch,
                body,
                has_fallback,
            },
            stage: Stage::New,
        }
    }

    #[inline]
    pub(super) fn is_under_way(&self) -> bool {
        !matches!(self.stage, Stage::New | Stage::Done)
    }

    /// Enters the first attempt, and starts it if the call is new. `None` if it is the driver's turn.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn enter(&mut self) -> Option<Entered> {
        if let Stage::New = self.stage {
            self.setup.watch = Stopwatch::start();
            let setup = &self.setup;
            if let Some((time, attempt)) = Call::begin_plainly(&setup.plan, setup.body)
                && !drain::is_draining()
            {
                // From the locals: reading back what was just written would stall.
                self.replace_stage(Stage::Alone(FirstAttempt::pack(time, &attempt)));
                return Some(Entered::new(self.setup.frame(attempt, time, None)));
            }
            self.begin();
        }
        self.resume()
    }

    #[inline(never)]
    fn resume(&self) -> Option<Entered> {
        let Stage::Alone(first) = &self.stage else {
            return None;
        };
        let (time, attempt) = first.unpack(&self.setup.plan);
        Some(Entered::new(self.setup.frame(attempt, time, None)))
    }

    /// For a stage that holds no box, which spares the test for one.
    #[inline(always)]
    fn replace_stage(&mut self, stage: Stage) {
        std::mem::forget(std::mem::replace(&mut self.stage, stage));
    }

    #[inline(never)]
    fn begin(&mut self) {
        let call = Call::begin(&self.setup.around(None, None).at(Elapsed::START));
        self.stage = match &call.first {
            Some(attempt) => Stage::Alone(FirstAttempt::pack(call.time, attempt)),
            None => Stage::Driven(Box::new(DriverState::new(call, None))),
        };
    }

    /// The attempt succeeded. `report` receives the summary of the call.
    #[inline]
    pub(super) fn succeed(
        &mut self,
        entered: Entered,
        verdict: Verdict,
        report: Option<&mut Summary>,
    ) {
        let plan = &self.setup.plan;
        if report.is_none()
            && entered.is_alone()
            && plan.answer_changes_nothing()
            && !telemetry::may_hear_success(plan.policy)
        {
            entered.forget();
            plan.fund_budget(time::now);
            self.replace_stage(Stage::Done);
        } else {
            self.succeed_observed(entered, verdict, report);
        }
    }

    /// A control, a listener or an enclosing attempt may care.
    #[inline(never)]
    fn succeed_observed(
        &mut self,
        entered: Entered,
        verdict: Verdict,
        report: Option<&mut Summary>,
    ) {
        let (mut call, _) = self.leave(entered);
        self.stage = Stage::Done;
        let around = self.setup.around(None, None);
        let input = around.at(self.setup.watch.now());
        call.handle_result(
            0,
            AttemptResult {
                verdict,
                error: None,
            },
            &input,
        );
        loop {
            match call.next_action(&input) {
                Action::Finish(summary, _) => return report.map_or((), |report| *report = summary),
                _ => call.handle_timeout(&input),
            }
        }
    }

    /// The attempt is pending. Says whether the call is too, or it is the driver's turn.
    #[inline(never)]
    pub(super) fn suspend(
        &mut self,
        entered: Entered,
        timer: Pin<&mut Timer>,
        cx: &mut Context<'_>,
    ) -> bool {
        let (frame, shared) = entered.leave();
        let (Some(mut frame), Stage::Alone(first)) = (frame, &mut self.stage) else {
            return false;
        };
        frame.attempt.time.timed = true;
        (first.time, first.inner) = (frame.attempt.time, frame.attempt.inner);
        let setup = &self.setup;
        let alarm = match setup.plan.settings().measures_latency {
            true => self.measured_alarm(),
            false => frame.attempt.time.end(frame.time),
        };
        if shared.is_none() && timer.poll_until(setup.watch, alarm, cx).is_pending() {
            setup.suspend();
            return true;
        }
        self.stage = Stage::Driven(Box::new(DriverState::new(self.call(), shared)));
        false
    }

    #[inline(never)]
    fn measured_alarm(&self) -> Elapsed {
        let now = self.setup.watch.now();
        self.call().alarm(&self.setup.around(None, None).at(now))
    }

    /// The attempt failed.
    #[cold]
    pub(super) fn hand_over(&mut self, entered: Entered) {
        let (call, shared) = self.leave(entered);
        self.stage = Stage::Driven(Box::new(DriverState::new(call, shared)));
    }

    fn leave(&self, entered: Entered) -> (Call, Option<Arc<SharedFootprint>>) {
        let (frame, shared) = entered.leave();
        let call = |frame: crate::attempt::Frame| Call::new(frame.time, Some(frame.attempt));
        (frame.map_or_else(|| self.call(), call), shared)
    }

    /// The machine, with the first attempt as it stood at the end of its last poll.
    pub(super) fn call(&self) -> Call {
        let Stage::Alone(first) = &self.stage else {
            return Call::new(CallTime::UNBOUNDED, None);
        };
        let (time, attempt) = first.unpack(&self.setup.plan);
        Call::new(time, Some(attempt))
    }
}
