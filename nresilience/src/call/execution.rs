//! The future of a call, and the typed values that it holds.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use pin_project_lite::pin_project;

use super::driver::{Landing, Slots};
use super::timer::Timer;
use super::untyped::Call;
use super::{Outcome, Text};
use crate::Failure;
use crate::ambient::Saved;
use crate::failure::{Fault, Summary};
use crate::policy::Plan;

/// The work of a call.
///
/// The future is a parameter, not an associated type: a projection in the fields
/// of a future makes rustc fail to prove `Send` for anything that borrows.
pub trait Operation<Fut, E> {
    /// Makes the future of one attempt.
    fn attempt(&mut self) -> Fut;

    /// Hears of a retry before its delay.
    fn retrying(&mut self, _error: Option<&E>, _delay: Duration) {}
}

impl<F: FnMut() -> Fut, Fut, E> Operation<Fut, E> for F {
    #[inline]
    fn attempt(&mut self) -> Fut {
        self()
    }
}

pin_project! {
    /// A call: the attempts of `operation`, under a plan.
    #[must_use = "futures do nothing unless awaited"]
    pub struct Execution<'p, O, Fut, T, E> {
        // The futures come before `call`, so that they are gone, and their permits
        // back, by the time it reports that it was dropped.
        #[pin]
        first: Option<Fut>,
        spare: Option<Box<Spare<Fut, T, E>>>,
        call: Call<'p>,
        #[pin]
        timer: Timer,
        operation: O,
    }
}

/// The typed values of a call that has failed or hedged.
struct Spare<Fut, T, E> {
    hedges: Vec<Option<Pin<Box<Fut>>>>,
    fresh: Option<Own<T, E>>,
    held: Option<Own<T, E>>,
}

/// A result of the caller's own.
struct Own<T, E> {
    result: Result<T, E>,
    text: Option<Text<E>>,
}

impl<'p, O, Fut, T, E> Execution<'p, O, Fut, T, E> {
    /// A call that starts when it is first polled.
    #[inline]
    pub fn new(plan: Plan<'p>, operation: O) -> Self {
        Self {
            first: None,
            spare: None,
            call: Call::new(plan),
            timer: Timer::new(),
            operation,
        }
    }

    /// Replaces the operation of a call that has not started.
    #[inline]
    pub(super) fn map<O2, Fut2>(self, map: impl FnOnce(O) -> O2) -> Execution<'p, O2, Fut2, T, E> {
        let Self {
            call,
            timer,
            operation,
            ..
        } = self;
        Execution {
            first: None,
            spare: None,
            call,
            timer,
            operation: map(operation),
        }
    }

    pub(super) fn plan(&mut self) -> &mut Plan<'p> {
        self.call.plan()
    }
}

impl<O, Fut, T, E> Execution<'_, O, Fut, T, E>
where
    O: Operation<Fut, E>,
    Fut: Future<Output = Outcome<T, E>>,
{
    /// Polls the call. If it ends in `Ok`, `report` receives its summary.
    #[inline]
    pub(crate) fn poll_reporting(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        report: Option<&mut Summary>,
    ) -> Poll<Result<T, Failure<E>>> {
        let mut this = self.project();
        let mut landed = None;
        let mut saved = Saved::default();
        let polled = (this.call.enter_lone_flight(&mut saved))
            .map(|_entered| poll_first(this.first.as_mut(), this.operation, cx));
        match polled {
            Some(Poll::Ready(Outcome {
                verdict,
                result: Ok(value),
                ..
            })) if verdict.is_ok() => {
                this.call.succeed(verdict, report);
                return Poll::Ready(Ok(value));
            }
            Some(Poll::Ready(outcome)) => landed = Some(outcome),
            Some(Poll::Pending) if this.call.suspend(this.timer.as_mut(), cx) => {
                return Poll::Pending;
            }
            Some(Poll::Pending) | None => {}
        }
        let spare = this.spare.get_or_insert_with(Spare::new);
        Typed {
            first: this.first,
            operation: this.operation,
            spare,
        }
        .drive(this.call, this.timer, landed, cx, report)
    }
}

impl<O, Fut, T, E> Future for Execution<'_, O, Fut, T, E>
where
    O: Operation<Fut, E>,
    Fut: Future<Output = Outcome<T, E>>,
{
    type Output = Result<T, Failure<E>>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.poll_reporting(cx, None)
    }
}

#[inline]
fn poll_first<Fut: Future, E>(
    mut first: Pin<&mut Option<Fut>>,
    operation: &mut impl Operation<Fut, E>,
    cx: &mut Context<'_>,
) -> Poll<Fut::Output> {
    if first.is_none() {
        start(first.as_mut(), operation);
    }
    let polled = first
        .as_mut()
        .as_pin_mut()
        .map_or(Poll::Pending, |future| future.poll(cx));
    if polled.is_ready() {
        first.set(None);
    }
    polled
}

/// A function of its own, so that in a debug build the copies of a large future
/// leave the stack before it is polled.
#[inline]
fn start<Fut, E>(mut first: Pin<&mut Option<Fut>>, operation: &mut impl Operation<Fut, E>) {
    first.set(Some(operation.attempt()));
}

#[cold]
fn start_hedge<Fut, E>(operation: &mut impl Operation<Fut, E>) -> Pin<Box<Fut>> {
    Box::pin(operation.attempt())
}

impl<Fut, T, E> Spare<Fut, T, E> {
    #[cold]
    fn new() -> Box<Self> {
        Box::new(Self {
            hedges: Vec::new(),
            fresh: None,
            held: None,
        })
    }

    fn receive(
        &mut self,
        Outcome {
            verdict,
            result,
            text,
        }: Outcome<T, E>,
    ) -> Landing {
        let result = match result {
            Ok(value) => Ok(value),
            Err(Fault::Own(error)) => Err(error),
            Err(Fault::Library(error)) => {
                return Landing {
                    verdict,
                    error: Some(error),
                };
            }
        };
        self.fresh = Some(Own { result, text });
        Landing {
            verdict,
            error: None,
        }
    }
}

struct Typed<'a, O, Fut, T, E> {
    first: Pin<&'a mut Option<Fut>>,
    operation: &'a mut O,
    spare: &'a mut Spare<Fut, T, E>,
}

impl<O, Fut, T, E> Typed<'_, O, Fut, T, E>
where
    O: Operation<Fut, E>,
    Fut: Future<Output = Outcome<T, E>>,
{
    #[cold]
    fn drive(
        mut self,
        call: &mut Call<'_>,
        timer: Pin<&mut Timer>,
        landed: Option<Outcome<T, E>>,
        cx: &mut Context<'_>,
        report: Option<&mut Summary>,
    ) -> Poll<Result<T, Failure<E>>> {
        let landed = landed.map(|outcome| self.spare.receive(outcome));
        call.drive(&mut self, timer, landed, cx)
            .map(|(summary, error)| {
                let fault = match (self.spare.held.take().map(|own| own.result), error) {
                    (Some(Ok(value)), _) => {
                        if let Some(report) = report {
                            *report = summary;
                        }
                        return Ok(value);
                    }
                    (Some(Err(error)), _) => Fault::Own(error),
                    (None, Some(error)) => Fault::Library(error),
                    (None, None) => panic!("a call was polled after it had finished"),
                };
                Err(Failure::new(fault, summary))
            })
    }
}

impl<O, Fut, T, E> Slots for Typed<'_, O, Fut, T, E>
where
    O: Operation<Fut, E>,
    Fut: Future<Output = Outcome<T, E>>,
{
    fn poll(&mut self, slot: usize, cx: &mut Context<'_>) -> Poll<Landing> {
        let polled = match slot.checked_sub(1) {
            None => poll_first(self.first.as_mut(), self.operation, cx),
            Some(index) => {
                let hedges = &mut self.spare.hedges;
                hedges.resize_with(hedges.len().max(slot), || None);
                let hedge = hedges[index].get_or_insert_with(|| start_hedge(self.operation));
                let polled = hedge.as_mut().poll(cx);
                hedges[index].take_if(|_| polled.is_ready());
                polled
            }
        };
        polled.map(|outcome| self.spare.receive(outcome))
    }

    fn cancel(&mut self, slot: usize) {
        match slot.checked_sub(1) {
            None => self.first.set(None),
            Some(index) => drop(self.spare.hedges.get_mut(index).and_then(Option::take)),
        }
    }

    fn hold_fresh(&mut self) {
        self.spare.held = self.spare.fresh.take();
    }

    fn drop_fresh(&mut self) {
        self.spare.fresh = None;
    }

    fn fresh_text(&self) -> Option<&dyn fmt::Display> {
        self.spare.fresh.as_ref()?.text()
    }

    fn held_text(&self) -> Option<&dyn fmt::Display> {
        self.spare.held.as_ref()?.text()
    }

    fn retrying(&mut self, delay: Duration) {
        let error = self
            .spare
            .held
            .as_ref()
            .and_then(|own| own.result.as_ref().err());
        self.operation.retrying(error, delay);
    }
}

impl<T, E> Own<T, E> {
    fn text(&self) -> Option<&dyn fmt::Display> {
        (self.result.is_err() && self.text.is_some()).then_some(self)
    }
}

impl<T, E> fmt::Display for Own<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.result, self.text) {
            (Err(error), Some(text)) => text(error, f),
            _ => Ok(()),
        }
    }
}
