//! A first attempt that runs alone. It needs no allocation, and reaches the driver
//! only if it fails, spawns a task, or is still running when its timer fires.

use std::mem::{self, ManuallyDrop};
use std::pin::Pin;
use std::sync::Arc;
use std::task::Context;

use super::driver::DriverState;
use super::failover::Targets;
use super::setup::Setup;
use crate::attempt::{Entered, SharedFootprint, nesting};
use crate::control::timeout::{CallTime, Source};
use crate::elapsed::Elapsed;
use crate::failure::Summary;
use crate::machine::{Action, AttemptResult, BodyKind, Call, RunningAttempt};
use crate::policy::Plan;
use crate::time::{self, Stopwatch, Timer};
use crate::{Verdict, drain, telemetry};

/// A call, as far as it does not depend on any type.
pub struct UntypedCall<'p> {
    pub(super) setup: Setup<'p>,
    pub(super) stage: Stage,
}

pub(super) enum Stage {
    New,
    Done,
    Alone(FirstAttempt),
    /// A new call that fails over between these targets. This and the next
    /// are dropped by hand, so that dropping any other stage takes no code.
    Failover(ManuallyDrop<Targets>),
    Driven(ManuallyDrop<Box<DriverState>>),
}

impl Stage {
    pub(super) fn driven(call: Call, shared: Option<Arc<SharedFootprint>>) -> Self {
        Self::Driven(ManuallyDrop::new(Box::new(DriverState::new(call, shared))))
    }

    pub(super) fn take_targets(&mut self) -> Option<Targets> {
        let Self::Failover(targets) = self else {
            return None;
        };
        let targets = mem::take(&mut **targets);
        *self = Self::Done;
        Some(targets)
    }

    /// Ends the call, and gives what the driver held of it.
    pub(super) fn finish(&mut self) -> Option<Box<DriverState>> {
        match mem::replace(self, Self::Done) {
            Self::Driven(state) => Some(ManuallyDrop::into_inner(state)),
            _ => None,
        }
    }
}

/// As little as the call must keep of it, since this is in every future.
pub(super) struct FirstAttempt {
    attempt: RunningAttempt,
    deadline: Elapsed,
}

/// Keeps how far the first attempt had come, if its poll panics.
pub(super) struct OnPanic<'a>(&'a mut Stage, &'a Entered);

impl Drop for OnPanic<'_> {
    #[cold]
    #[inline(never)]
    fn drop(&mut self) {
        if let Stage::Alone(first) = self.0 {
            self.1.read(|frame| first.attempt = frame.attempt);
        }
    }
}

impl<'p> UntypedCall<'p> {
    /// A call that starts when it is first polled.
    #[inline]
    pub fn new(plan: Plan<'p>, body: BodyKind, has_fallback: bool) -> Self {
        let watch = Stopwatch::STOPPED;
        Self {
            setup: Setup {
                plan,
                watch,
                source: Source::Policy,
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
            if let Some((time, ticket)) = Call::begin_plainly(&setup.plan, setup.body)
                && !drain::is_draining()
            {
                // Made twice: to copy what was just written would stall the processor.
                let (attempt, deadline) = (RunningAttempt::first(time, ticket), time.deadline);
                self.stage = Stage::Alone(FirstAttempt { attempt, deadline });
                let attempt = RunningAttempt::first(time, ticket);
                return Some(Entered::new(self.setup.frame(attempt, time, None)));
            }
            self.begin();
        }
        self.resume()
    }

    #[inline(always)]
    pub(super) fn on_panic<'a>(&'a mut self, entered: &'a Entered) -> OnPanic<'a> {
        OnPanic(&mut self.stage, entered)
    }

    #[inline(never)]
    fn resume(&self) -> Option<Entered> {
        let Stage::Alone(first) = &self.stage else {
            return None;
        };
        let time = self.setup.time(first.deadline);
        // In two steps, since a copy by way of the stack would stall the processor.
        let fresh = RunningAttempt::first(time, first.attempt.ticket);
        let entered = Entered::new(self.setup.frame(fresh, time, None));
        entered.resume(&first.attempt);
        Some(entered)
    }

    #[inline(never)]
    fn begin(&mut self) {
        if self.setup.plan.has_spans() && self.begin_with_spans() {
            return;
        }
        let call = Call::begin(&self.setup.around(None, None).at(Elapsed::START));
        let deadline = call.time.deadline;
        self.setup.source = call.time.source;
        self.stage = match call.first {
            Some(attempt) => Stage::Alone(FirstAttempt { attempt, deadline }),
            None => Stage::driven(call, None),
        };
    }

    /// The attempt succeeded. `report` receives the summary of the call.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn succeed(
        &mut self,
        entered: Entered,
        verdict: Verdict,
        report: Option<&mut Summary>,
    ) {
        let plan = &self.setup.plan;
        if report.is_some()
            || !plan.answer_changes_nothing()
            || telemetry::may_hear_success(plan.policy)
        {
            return self.succeed_observed(entered, verdict, report);
        }
        match entered.is_alone() {
            true => entered.forget(),
            false => self.report_success(entered),
        }
        plan.fund_budget(time::now);
        self.stage = Stage::Done;
    }

    #[inline(never)]
    fn report_success(&self, entered: Entered) {
        let inner = entered
            .read(|frame| frame.attempt.inner)
            .unwrap_or_default();
        let inner = entered.leave().map_or(inner, |shared| shared.of_all());
        let (ended, footprint) =
            Call::footprint_of_success(&self.setup.plan, self.setup.body, inner);
        nesting::report(ended, footprint);
    }

    /// A control or a listener may care.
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
                Action::Finish(summary, _, (ended, footprint)) => {
                    nesting::report(ended, footprint);
                    return report.map_or((), |report| *report = summary);
                }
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
        let Stage::Alone(first) = &mut self.stage else {
            return false;
        };
        let end = entered.read(|frame| {
            first.attempt = frame.attempt;
            frame.attempt.time.end(frame.time)
        });
        first.attempt.time.timed = true;
        let (setup, shared) = (&self.setup, entered.leave());
        let alarm = match end {
            Some(end) if !setup.plan.settings().wakes_early => Some(end),
            _ => self.early_alarm(),
        };
        let is_pending = shared.is_none()
            && setup.body != BodyKind::Blocking
            && alarm.is_some_and(|alarm| timer.poll_until(setup.watch, alarm, cx).is_pending());
        match is_pending {
            true => setup.suspend(),
            false => self.hand_over_pending(shared),
        }
        is_pending
    }

    #[cold]
    #[inline(never)]
    fn hand_over_pending(&mut self, shared: Option<Arc<SharedFootprint>>) {
        self.stage = Stage::driven(self.call(), shared);
    }

    /// `None` if the call watches for late wake-ups, which only the driver has room to keep count of.
    #[inline(never)]
    fn early_alarm(&self) -> Option<Elapsed> {
        let (around, now) = (self.setup.around(None, None), self.setup.watch.now());
        (self.setup.plan.max_runtime_lag().is_none()).then(|| self.call().alarm(&around.at(now)))
    }

    /// The attempt failed.
    #[cold]
    pub(super) fn hand_over(&mut self, entered: Entered) {
        let (call, shared) = self.leave(entered);
        self.stage = Stage::driven(call, shared);
    }

    fn leave(&self, entered: Entered) -> (Call, Option<Arc<SharedFootprint>>) {
        let call = entered.read(|frame| Call::new(frame.time, Some(frame.attempt)));
        (call.unwrap_or_else(|| self.call()), entered.leave())
    }

    /// The machine, with the first attempt as it stood at the end of its last poll.
    pub(super) fn call(&self) -> Call {
        let Stage::Alone(first) = &self.stage else {
            return Call::new(CallTime::UNBOUNDED, None);
        };
        Call::new(self.setup.time(first.deadline), Some(first.attempt))
    }
}
