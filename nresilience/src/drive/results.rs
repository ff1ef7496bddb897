//! A call as far as it depends on the types of its result. Functions that
//! return the same type share this code.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use super::driver::{Cancel, Slots};
use super::fast_path::UntypedCall;
use super::rare::Rare;
use crate::Failure;
use crate::attempt::{Outcome, Text};
use crate::failure::{Fault, Summary};
use crate::machine::AttemptResult;
use crate::time::Timer;

/// The futures of a call. Slot 0 is the inline attempt, and the rest are its hedges.
pub(super) trait Attempts<T, E>: Cancel {
    /// Polls the attempt in `slot`, starting it if it is new. Once it is ready it must be cancelled.
    fn poll(self: Pin<&mut Self>, slot: usize, cx: &mut Context<'_>) -> Poll<Outcome<T, E>>;
    /// Calls `on_retry`.
    fn retrying(self: Pin<&mut Self>, error: Option<&E>, delay: Duration);
}

pub(super) struct TypedCall<'p, T, E> {
    pub(super) untyped: UntypedCall<'p>,
    results: Rare<Box<Results<T, E>>>,
}

struct Results<T, E> {
    latest: Option<Own<T, E>>,
    kept: Option<Own<T, E>>,
}

/// A result of the caller's own.
struct Own<T, E> {
    result: Result<T, E>,
    text: Option<Text<E>>,
}

impl<'p, T, E> TypedCall<'p, T, E> {
    #[inline]
    pub(super) fn new(untyped: UntypedCall<'p>) -> Self {
        Self {
            untyped,
            results: Rare::NONE,
        }
    }

    /// If the call ends in `Ok`, `report` receives its summary.
    #[inline]
    pub(super) fn poll(
        &mut self,
        // Without optimisation, functions with the same result share one copy of this.
        #[cfg(debug_assertions)] mut attempts: Pin<&mut dyn Attempts<T, E>>,
        #[cfg(not(debug_assertions))] mut attempts: Pin<&mut impl Attempts<T, E>>,
        mut timer: Pin<&mut Timer>,
        cx: &mut Context<'_>,
        report: Option<&mut Summary>,
    ) -> Poll<Result<T, Failure<E>>> {
        let mut first = None;
        if let Some(entered) = self.untyped.enter() {
            let on_panic = self.untyped.on_panic(&entered);
            let polled = attempts.as_mut().poll(0, cx);
            if polled.is_ready() {
                attempts.as_mut().cancel(0);
            }
            std::mem::forget(on_panic);
            match polled {
                Poll::Ready(Outcome {
                    verdict,
                    result: Ok(value),
                    ..
                }) if verdict.is_ok() => {
                    self.untyped.succeed(entered, verdict, report);
                    return Poll::Ready(Ok(value));
                }
                Poll::Ready(outcome) => {
                    self.untyped.hand_over(entered);
                    first = Some(outcome);
                }
                Poll::Pending => {
                    if self.untyped.suspend(entered, timer.as_mut(), cx) {
                        return Poll::Pending;
                    }
                }
            }
        }
        self.drive(attempts, timer, first, cx, report)
    }

    #[cold]
    fn drive(
        &mut self,
        attempts: Pin<&mut dyn Attempts<T, E>>,
        timer: Pin<&mut Timer>,
        first: Option<Outcome<T, E>>,
        cx: &mut Context<'_>,
        report: Option<&mut Summary>,
    ) -> Poll<Result<T, Failure<E>>> {
        let empty = || {
            Box::new(Results {
                latest: None,
                kept: None,
            })
        };
        let results = &mut **self.results.0.get_or_insert_with(empty);
        let mut typed = Typed { attempts, results };
        let first = first.map(|outcome| typed.receive(outcome));
        let (summary, error) = ready!(self.untyped.drive(first, &mut typed, timer, cx));
        let fault = match (error, results.kept.take().map(|own| own.result)) {
            (Some(error), _) => Fault::Library(error),
            (None, Some(Err(error))) => Fault::Own(error),
            (None, Some(Ok(value))) => {
                if let Some(report) = report {
                    *report = summary;
                }
                return Poll::Ready(Ok(value));
            }
            (None, None) => {
                unreachable!("a call ends with a result of its own or an error of ours")
            }
        };
        Poll::Ready(Err(Failure::new(fault, summary)))
    }
}

struct Typed<'a, 'f, T, E> {
    attempts: Pin<&'f mut dyn Attempts<T, E>>,
    results: &'a mut Results<T, E>,
}

impl<T, E> Typed<'_, '_, T, E> {
    fn receive(&mut self, outcome: Outcome<T, E>) -> AttemptResult {
        let (verdict, text) = (outcome.verdict, outcome.text);
        let (result, error) = match outcome.result {
            Ok(value) => (Some(Ok(value)), None),
            Err(Fault::Own(error)) => (Some(Err(error)), None),
            Err(Fault::Library(error)) => (None, Some(error)),
        };
        self.results.latest = result.map(|result| Own { result, text });
        AttemptResult { verdict, error }
    }
}

impl<T, E> Slots for Typed<'_, '_, T, E> {
    fn poll(&mut self, slot: usize, cx: &mut Context<'_>) -> Poll<AttemptResult> {
        let outcome = ready!(self.attempts.as_mut().poll(slot, cx));
        self.cancel(slot);
        Poll::Ready(self.receive(outcome))
    }

    fn cancel(&mut self, slot: usize) {
        self.attempts.as_mut().cancel(slot);
    }

    fn keep_latest(&mut self, keep: bool) {
        let latest = self.results.latest.take();
        if keep {
            self.results.kept = latest;
        }
    }

    fn kept_is_err(&self) -> bool {
        Own::error(&self.results.kept).is_some()
    }

    fn latest_text(&self) -> Option<&dyn fmt::Display> {
        Own::text(&self.results.latest)
    }

    fn kept_text(&self) -> Option<&dyn fmt::Display> {
        Own::text(&self.results.kept)
    }

    fn retrying(&mut self, delay: Duration) {
        (self.attempts.as_mut()).retrying(Own::error(&self.results.kept), delay);
    }
}

impl<T, E> Own<T, E> {
    fn error(own: &Option<Self>) -> Option<&E> {
        own.as_ref()?.result.as_ref().err()
    }

    fn text(own: &Option<Self>) -> Option<&dyn fmt::Display> {
        match own {
            Some(own) if own.result.is_err() && own.text.is_some() => Some(own),
            _ => None,
        }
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
