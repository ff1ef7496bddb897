//! The loop of a call whose first attempt did not simply succeed.

use std::fmt::Display;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::sync::futures::Notified;

use super::absence::Absence;
use super::fast_path::{Stage, UntypedCall};
use super::setup::{Around, Setup};
use crate::attempt::{Entered, SharedFootprint, nesting};
use crate::elapsed::Elapsed;
use crate::failure::{GiveUp, Summary};
use crate::machine::{Action, AttemptResult, BodyKind, Call, Input, Retries, RunningAttempt};
use crate::telemetry::spans::{self, AttemptName, Spans};
use crate::time::{self, Timer};
use crate::timestamp::Timestamp;
use crate::{Attempt, Error, drain, telemetry};

/// How many whole turns of its task an overdue attempt may use up before it is cut.
/// It may be reading an answer that came in time, but it may also never run dry.
const LATE_TURNS: u8 = 8;

/// The futures and the results of a call, without their types.
pub(super) trait Slots {
    /// Polls the attempt in `slot`, starting it if it is new. A result of its own becomes the latest.
    fn poll(&mut self, slot: usize, cx: &mut Context<'_>) -> Poll<AttemptResult>;
    /// Drops the attempt in `slot`.
    fn cancel(&mut self, slot: usize);
    /// Drops the latest result, or puts it, which may be none, in place of the one that is kept.
    fn keep_latest(&mut self, keep: bool);
    fn kept_is_err(&self) -> bool;
    fn latest_text(&self) -> Option<&dyn Display>;
    fn kept_text(&self) -> Option<&dyn Display>;
    /// Calls `on_retry` with the result that is kept.
    fn retrying(&mut self, delay: Duration);
}

/// The futures of a call, as far as dropping it needs them.
pub(super) trait Cancel {
    /// Drops the attempt in `slot`.
    fn cancel(self: Pin<&mut Self>, slot: usize);
}

pub(super) struct DriverState {
    call: Call,
    shared: Option<Arc<SharedFootprint>>,
    next_drain: Option<Pin<Box<Notified<'static>>>>,
    /// Whether the runtime has had a turn since the call began or last failed.
    yielded: bool,
    late_turns: u8,
    /// The end of the latest [`Absence`] that the call has heard of.
    absent_until: Timestamp,
    /// What a blocking call has in place of a timer, and the time that it is set for.
    thread_sleep: Option<(Elapsed, time::Sleep)>,
    pub(super) spans: Option<Box<Spans>>,
}

impl DriverState {
    pub(super) fn new(call: Call, shared: Option<Arc<SharedFootprint>>) -> Self {
        let yielded = call.first.is_some_and(|first| first.time.timed);
        Self {
            call,
            shared,
            next_drain: None,
            yielded,
            late_turns: 0,
            absent_until: Timestamp::LONG_AGO,
            thread_sleep: None,
            spans: None,
        }
    }

    /// The machine, with the latest footprints of its attempts, and its surroundings.
    fn synchronise<'a>(
        &'a mut self,
        setup: &'a Setup<'a>,
        slots: Option<&'a dyn Slots>,
    ) -> (&'a mut Call, Around<'a>) {
        let (call, shared) = (&mut self.call, self.shared.as_deref());
        for slot in call.slots() {
            if let (Some(attempt), Some(shared)) = (call.slot(slot), shared) {
                attempt.inner = shared.of(attempt.id);
            }
        }
        let spans = self.spans.as_deref();
        (call, setup.around(shared, slots).with_spans(spans))
    }

    /// Polls or drops an attempt in its context. So the calls and permits in it learn of
    /// a `timeout`, and can say what they had done.
    fn inside<R>(
        &mut self,
        setup: &Setup<'_>,
        slot: usize,
        timeout: Option<Elapsed>,
        action: impl FnOnce() -> R,
    ) -> Option<R> {
        let Self {
            call,
            shared,
            spans,
            ..
        } = self;
        let attempt = (*call.slot(slot))?;
        let mut frame = setup.frame(attempt, call.time, call.previous);
        frame.number = call.number(&attempt);
        if let Some((index, state)) = call.target_of(&attempt) {
            frame.target = index;
            frame.key = frame.key.or(state.key_id());
            if frame.probe_of != 0 {
                frame.probe_of = setup.plan.of_target(state).breaker_id();
            }
        }
        if let Some(allowance) = timeout {
            (frame.timed_out, frame.time.allowance) = (true, allowance);
        }
        let in_span = spans.as_mut().map(|spans| {
            let name = AttemptName {
                id: attempt.id,
                number: frame.number,
                is_hedge: slot > 0,
                target: call.target_of(&attempt).map(|(index, _)| index),
            };
            spans.enter_attempt(setup.plan.policy, name)
        });
        let _unheard = (in_span.is_none() && setup.plan.has_spans()).then(spans::unheard);
        let entered = Entered::new(frame);
        shared.iter().for_each(|shared| entered.share(shared));
        let result = {
            let _keep = KeepAttempt(call.slot(slot), &entered);
            action()
        };
        *shared = entered.leave();
        Some(result)
    }
}

/// Keeps how far an attempt has come, even if it panics.
struct KeepAttempt<'a>(&'a mut Option<RunningAttempt>, &'a Entered);

impl Drop for KeepAttempt<'_> {
    fn drop(&mut self) {
        self.1.read(|frame| *self.0 = Some(frame.attempt));
    }
}

struct Driver<'a, 'p> {
    setup: &'a Setup<'p>,
    state: &'a mut DriverState,
    slots: &'a mut dyn Slots,
}

impl UntypedCall<'_> {
    /// Ready with the summary, and the library's error if that is the result.
    /// `first` is what the first attempt has just given.
    pub(super) fn drive(
        &mut self,
        first: Option<AttemptResult>,
        slots: &mut dyn Slots,
        timer: Pin<&mut Timer>,
        cx: &mut Context<'_>,
    ) -> Poll<(Summary, Option<Error>)> {
        if let Some(targets) = self.stage.take_targets() {
            self.begin_failover(targets);
        }
        let (setup, Stage::Driven(state)) = (&self.setup, &mut self.stage) else {
            panic!("a call was polled after it had finished");
        };
        let _in_span = state.spans.as_deref().map(Spans::enter_call);
        let mut driver = Driver {
            setup,
            state,
            slots,
        };
        if let Some(result) = first {
            driver.tell_progress(0);
            driver.receive(0, result);
        }
        let polled = driver.poll(timer, cx);
        state.yielded = true;
        match polled {
            Poll::Ready(_) => drop(self.stage.finish()),
            Poll::Pending => setup.suspend(),
        }
        polled
    }

    /// If the call is under way, drops its attempts, each in its own context, and ends it.
    #[inline]
    pub(super) fn abandon(&mut self, futures: Pin<&mut dyn Cancel>) {
        if self.is_under_way() {
            self.end_early(futures);
        }
    }

    #[cold]
    #[inline(never)]
    fn end_early(&mut self, mut futures: Pin<&mut dyn Cancel>) {
        if self.stage.take_targets().is_some() {
            return;
        }
        let alone = self.call();
        let state = (self.stage.finish()).map_or_else(|| DriverState::new(alone, None), |it| *it);
        let _in_span = state.spans.as_deref().map(Spans::enter_call);
        let Abandoned(setup, state) = &mut Abandoned(&self.setup, state);
        for slot in state.call.slots() {
            state.inside(setup, slot, None, || futures.as_mut().cancel(slot));
        }
    }
}

/// Tells the machine of a drop, even if dropping an attempt panics.
struct Abandoned<'a>(&'a Setup<'a>, DriverState);

impl Drop for Abandoned<'_> {
    fn drop(&mut self) {
        let (call, around) = self.1.synchronise(self.0, None);
        call.handle_drop(nesting::timeout(), &around.at(self.0.watch.now()));
    }
}

impl Driver<'_, '_> {
    fn poll(
        &mut self,
        mut timer: Pin<&mut Timer>,
        cx: &mut Context<'_>,
    ) -> Poll<(Summary, Option<Error>)> {
        let had_turn = time::has_turn_left();
        self.tell_absence();
        self.poll_attempts(cx);
        loop {
            let until = match self.tell(Elapsed::START, Call::next_action) {
                Action::Finish(mut summary, error, (ended, mut footprint)) => {
                    let falls_back =
                        self.setup.has_fallback && (error.is_some() || self.slots.kept_is_err());
                    self.report_give_up(&summary, error.as_ref(), falls_back);
                    if falls_back {
                        // The fallback passes it on, unless it succeeds.
                        summary.awaits_fallback = footprint.retries == Retries::Spent;
                        footprint.retries = Retries::Left;
                    }
                    nesting::report(ended, footprint);
                    return Poll::Ready((summary, error));
                }
                Action::Start(slot) => {
                    self.prepare(slot);
                    self.poll_attempts(cx);
                    continue;
                }
                Action::Cancel(slot, allowance) => {
                    (self.state).inside(self.setup, slot, allowance, || self.slots.cancel(slot));
                    let keep = self.tell(Elapsed::START, |call, input| {
                        call.handle_cancelled(slot, input)
                    });
                    self.slots.keep_latest(keep);
                    continue;
                }
                Action::Retry(delay) => {
                    self.state.yielded = false;
                    self.state.next_drain = Some(Box::pin(drain::next_drain()));
                    Attempt::failed(&self.state.call, self.setup.watch)
                        .show_to(|| self.slots.retrying(delay));
                    continue;
                }
                Action::Run(until) => {
                    ready!(self.poll_until(until, timer.as_mut(), cx));
                    ready!(self.poll_fair_turn(had_turn, cx));
                    until
                }
                Action::Wait(..) if self.state.next_drain.is_none() => {
                    self.state.next_drain = Some(Box::pin(drain::next_drain()));
                    continue;
                }
                Action::Backoff(_) | Action::Wait(..) if self.poll_drain(cx).is_ready() => continue,
                Action::Wait(_, Some(place))
                    if self.setup.plan.poll_called(place, cx).is_ready() =>
                {
                    Elapsed::START
                }
                Action::Wait(until, _) => {
                    ready!(self.poll_until(until, timer.as_mut(), cx));
                    until
                }
                Action::Backoff(until) | Action::Pause(until) => {
                    ready!(self.poll_delay(until, timer.as_mut(), cx))
                }
            };
            self.tell(until, Call::handle_timeout);
        }
    }

    /// Gives the machine the time, which is not before `earliest`.
    fn tell<R>(&mut self, earliest: Elapsed, action: impl FnOnce(&mut Call, &Input<'_>) -> R) -> R {
        let (call, around) = self.state.synchronise(self.setup, Some(self.slots));
        let answer = action(call, &around.at(self.setup.watch.now().max(earliest)));
        if let Some(spans) = &mut self.state.spans {
            spans.close_attempts_unless(|id| self.state.call.is_running(id));
        }
        answer
    }

    /// A fallback may yet succeed, and then a failure of the enclosing attempt is its own.
    fn report_give_up(&self, summary: &Summary, error: Option<&Error>, falls_back: bool) {
        if summary.give_up == Some(GiveUp::Unreported) {
            let text = error.map_or_else(|| self.slots.kept_text(), |error| Some(error));
            telemetry::warn_of_giving_up(&self.setup.plan, summary, falls_back, text);
        }
        if summary.give_up.is_some() && !falls_back {
            nesting::note_give_up();
        }
    }

    fn tell_absence(&mut self) {
        if let Some(absence) = Absence::current() {
            let heard = std::mem::replace(&mut self.state.absent_until, absence.until);
            let away = absence.after(self.setup.watch.timestamp(Elapsed::START).max(heard));
            self.tell(Elapsed::START, |call, input| {
                call.handle_absence(away, input)
            });
        }
    }

    fn tell_progress(&mut self, slot: usize) {
        if let (Some(shared), Some(attempt)) = (&self.state.shared, self.state.call.slot(slot))
            && let Some(progress) = shared.take_progress(attempt.id)
        {
            self.tell(Elapsed::START, |call, input| {
                call.handle_progress(slot, progress, input)
            });
        }
    }

    fn prepare(&mut self, slot: usize) {
        let state = &mut *self.state;
        if slot == 0 {
            (state.next_drain, state.late_turns) = (None, 0);
            // Nothing is the latest, so this drops the result that is superseded.
            self.slots.keep_latest(!state.call.keeps_previous());
            if let (Some(shared), Some(attempt)) = (&state.shared, &state.call.first) {
                let plan = &self.setup.plan;
                shared.begin_round(attempt.id, plan.retries_nested(), plan.waits());
            }
        } else if state.shared.is_none() {
            state.shared = state
                .call
                .first
                .as_ref()
                .map(SharedFootprint::starting_with);
        }
    }

    fn poll_attempts(&mut self, cx: &mut Context<'_>) {
        for slot in self.state.call.slots() {
            if self
                .state
                .call
                .slot(slot)
                .is_none_or(|attempt| attempt.cut.is_some())
            {
                continue;
            }
            // Before the poll too, for the calls inside it that follow its end.
            self.tell_progress(slot);
            let polled = (self.state).inside(self.setup, slot, None, || self.slots.poll(slot, cx));
            self.tell_progress(slot);
            match polled {
                Some(Poll::Ready(result)) => self.receive(slot, result),
                _ => (self.state.call.slot(slot).iter_mut()).for_each(|it| it.time.timed = true),
            }
            if self.state.call.release_previous() {
                self.slots.keep_latest(true);
            }
        }
    }

    fn receive(&mut self, slot: usize, result: AttemptResult) {
        // A success comes back at once, as it does from the fast path.
        self.state.yielded |= result.verdict.is_ok();
        if result.verdict.is_declined() {
            nesting::note_declined();
        }
        let keep = self.tell(Elapsed::START, |call, input| {
            call.handle_result(slot, result, input)
        });
        self.slots.keep_latest(keep);
    }

    fn poll_until(
        &mut self,
        until: Elapsed,
        timer: Pin<&mut Timer>,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        let (watch, asleep) = (self.setup.watch, &mut self.state.thread_sleep);
        if self.setup.body != BodyKind::Blocking {
            return timer.poll_until(watch, until, cx);
        }
        asleep.take_if(|(set_for, _)| *set_for != until);
        let (_, sleep) =
            asleep.get_or_insert_with(|| (until, time::sleep_until(watch.timestamp(until))));
        ready!(Pin::new(sleep).poll(cx));
        *asleep = None;
        Poll::Ready(())
    }

    /// Pending if the attempts may have an answer that the runtime did not let them read.
    fn poll_fair_turn(&mut self, had_turn: bool, cx: &mut Context<'_>) -> Poll<()> {
        if time::has_turn_left() || self.state.late_turns == LATE_TURNS {
            return Poll::Ready(());
        }
        self.state.late_turns += u8::from(had_turn);
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    fn poll_drain(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let next_drain = &mut self.state.next_drain;
        ready!(
            next_drain
                .as_mut()
                .map_or(Poll::Pending, |it| it.as_mut().poll(cx))
        );
        *next_drain = None;
        Poll::Ready(())
    }

    /// Serves a delay, and gives the runtime a turn even if it is zero. Gives the time that it waited for.
    fn poll_delay(
        &mut self,
        until: Elapsed,
        timer: Pin<&mut Timer>,
        cx: &mut Context<'_>,
    ) -> Poll<Elapsed> {
        let serves = !self.setup.plan.sandbox.skips_delays();
        if serves && until > self.setup.watch.now() {
            ready!(self.poll_until(until, timer, cx));
        }
        if !self.state.yielded {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        Poll::Ready(if serves { until } else { Elapsed::START })
    }
}
