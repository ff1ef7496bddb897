//! The future of a call, and the futures of its attempts.
//!
//! All of this is compiled again for each annotated function. So it does no more
//! than start, poll and drop, and does without closures and combinators.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use pin_project_lite::pin_project;

use super::course::Course;
use super::rare::Rare;
use super::results::{Attempts, Call};
use super::{Outcome, Overlap};
use crate::Failure;
use crate::failure::Summary;
use crate::policy::Plan;
use crate::time::Timer;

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
        // Before `call`, so that they are gone, and their permits back, by the time
        // it reports that it was dropped.
        #[pin]
        futures: Futures<O, Fut>,
        call: Call<'p, T, E>,
        #[pin]
        timer: Timer,
    }
}

pin_project! {
    struct Futures<O, Fut> {
        #[pin]
        first: Option<Fut>,
        hedges: Rare<Pin<Box<Hedge<Fut>>>>,
        operation: O,
    }
}

/// A list and not a `Vec`, which is three times the code.
type Hedges<Fut> = Option<Pin<Box<Hedge<Fut>>>>;

pin_project! {
    struct Hedge<Fut> {
        #[pin]
        future: Option<Fut>,
        later: Hedges<Fut>,
    }
}

impl<'p, O, Fut, T, E> Execution<'p, O, Fut, T, E> {
    /// A call that starts when it is first polled.
    #[inline]
    pub fn new(plan: Plan<'p>, overlap: Overlap, operation: O) -> Self {
        Self {
            futures: Futures {
                first: None,
                hedges: Rare::NONE,
                operation,
            },
            call: Call::new(Course::new(plan, overlap)),
            timer: Timer::new(),
        }
    }

    /// Replaces the operation of a call that has not started.
    #[inline]
    pub(super) fn map<O2, Fut2>(self, map: impl FnOnce(O) -> O2) -> Execution<'p, O2, Fut2, T, E> {
        Execution {
            futures: Futures {
                first: None,
                hedges: Rare::NONE,
                operation: map(self.futures.operation),
            },
            call: self.call,
            timer: self.timer,
        }
    }

    pub(super) fn plan(&mut self) -> &mut Plan<'p> {
        &mut self.call.course.plan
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
        let this = self.project();
        this.call.poll(this.futures, this.timer, cx, report)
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

impl<O, Fut, T, E> Attempts<T, E> for Futures<O, Fut>
where
    O: Operation<Fut, E>,
    Fut: Future<Output = Outcome<T, E>>,
{
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll(self: Pin<&mut Self>, slot: usize, cx: &mut Context<'_>) -> Poll<Outcome<T, E>> {
        let this = self.project();
        let mut place = match slot {
            0 => this.first,
            _ => hedge(&mut this.hedges.0, slot),
        };
        if place.is_none() {
            start(place.as_mut(), this.operation);
        }
        let Some(future) = place.as_mut().as_pin_mut() else {
            return Poll::Pending;
        };
        let polled = future.poll(cx);
        if polled.is_ready() {
            place.set(None);
        }
        polled
    }

    fn cancel(self: Pin<&mut Self>, slot: usize) {
        let mut this = self.project();
        match slot {
            0 => this.first.set(None),
            _ => hedge(&mut this.hedges.0, slot).set(None),
        }
    }

    fn retrying(self: Pin<&mut Self>, error: Option<&E>, delay: Duration) {
        self.project().operation.retrying(error, delay);
    }
}

/// A function of its own, so that in a debug build the copies of a large future
/// leave the stack before it is polled.
#[inline]
fn start<Fut, E>(mut place: Pin<&mut Option<Fut>>, operation: &mut impl Operation<Fut, E>) {
    place.set(Some(operation.attempt()));
}

/// The place of the hedge with this number, from 1. It is allocated if it is new.
#[cold]
#[inline(never)]
fn hedge<Fut>(hedges: &mut Hedges<Fut>, number: usize) -> Pin<&mut Option<Fut>> {
    let Some(next) = hedges else {
        *hedges = Some(Box::pin(Hedge {
            future: None,
            later: None,
        }));
        return hedge(hedges, number);
    };
    let next = next.as_mut().project();
    match number {
        1 => next.future,
        _ => hedge(next.later, number - 1),
    }
}
