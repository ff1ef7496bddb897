//! A call as far as it depends on the type of its value. Functions that return the same
//! type share this code, but most have a type of their own, so it too does without closures
//! and combinators.

use std::pin::Pin;
use std::task::{Context, Poll};

use super::errors::{Errors, Retrying, Values};
use super::fast_path::UntypedCall;
use super::rare::Rare;
use crate::Failure;
use crate::attempt::Outcome;
use crate::failure::Summary;
use crate::time::Timer;

/// The futures of a call. Slot 0 is the inline attempt, and the rest are its hedges.
pub(super) trait Attempts<T, E>: Retrying<E> {
    /// Polls the attempt in `slot`, starting it if it is new. Once it is ready it must be cancelled.
    fn poll(self: Pin<&mut Self>, slot: usize, cx: &mut Context<'_>) -> Poll<Outcome<T, E>>;
}

pub(super) struct TypedCall<'p, T, E> {
    pub(super) untyped: UntypedCall<'p>,
    results: Rare<Box<Results<T, E>>>,
}

struct Results<T, E> {
    /// The latest value and the one that is kept. At most one of each and its error is there.
    values: [Option<T>; 2],
    errors: Errors<E>,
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
        let Some(entered) = self.untyped.enter() else {
            return self.drive(attempts, timer, None, cx, report);
        };
        let on_panic = self.untyped.on_panic(&entered);
        let Poll::Ready(outcome) = attempts.as_mut().poll(0, cx) else {
            std::mem::forget(on_panic);
            return match self.untyped.suspend(entered, timer.as_mut(), cx) {
                true => Poll::Pending,
                false => self.drive(attempts, timer, None, cx, report),
            };
        };
        attempts.as_mut().cancel(0);
        std::mem::forget(on_panic);
        match outcome.result {
            Ok(value) if outcome.verdict.is_ok() => {
                self.untyped.succeed(entered, outcome.verdict, report);
                Poll::Ready(Ok(value))
            }
            _ => {
                self.untyped.hand_over(entered);
                self.drive(attempts, timer, Some(outcome), cx, report)
            }
        }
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
        let Some(results) = &mut *self.results.0 else {
            *self.results.0 = Some(Box::new(Results::NONE));
            return self.drive(attempts, timer, first, cx, report);
        };
        let Results { values, errors } = &mut **results;
        let mut typed = Typed { attempts, values };
        #[expect(clippy::manual_map, reason = "it would be compiled for each type")]
        let first = match first {
            Some(outcome) => Some(typed.receive(outcome)),
            None => None,
        };
        match errors.drive(&mut self.untyped, &mut typed, first, timer, cx, report) {
            Poll::Pending => Poll::Pending,
            Poll::Ready(Some(failure)) => Poll::Ready(Err(failure)),
            Poll::Ready(None) => match values[1].take() {
                Some(value) => Poll::Ready(Ok(value)),
                None => unreachable!("a call ends with a result of its own or an error of ours"),
            },
        }
    }
}

impl<T, E> Results<T, E> {
    const NONE: Self = Self {
        values: [None, None],
        errors: Errors::NONE,
    };
}

struct Typed<'a, 'f, T, E> {
    attempts: Pin<&'f mut dyn Attempts<T, E>>,
    values: &'a mut [Option<T>; 2],
}

impl<T, E> Typed<'_, '_, T, E> {
    fn receive(&mut self, outcome: Outcome<T, E>) -> Outcome<(), E> {
        let result = match outcome.result {
            Ok(value) => {
                self.values[0] = Some(value);
                Ok(())
            }
            Err(fault) => Err(fault),
        };
        Outcome {
            verdict: outcome.verdict,
            result,
            text: outcome.text,
            status: outcome.status,
        }
    }
}

impl<T, E> Values<E> for Typed<'_, '_, T, E> {
    fn poll(&mut self, slot: usize, cx: &mut Context<'_>) -> Poll<Outcome<(), E>> {
        match self.attempts.as_mut().poll(slot, cx) {
            Poll::Ready(outcome) => Poll::Ready(self.receive(outcome)),
            Poll::Pending => Poll::Pending,
        }
    }

    fn keep_latest(&mut self, keep: bool) {
        let latest = self.values[0].take();
        if keep {
            self.values[1] = latest;
        }
    }

    fn attempts(&mut self) -> Pin<&mut dyn Retrying<E>> {
        self.attempts.as_mut()
    }
}
