//! A call as far as it depends on the types of its result. Functions that
//! return the same type share this code.

use std::fmt;
use std::mem::ManuallyDrop;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use super::course::{Course, Denial};
use super::driver::{Driver, Landing, Progress, Slots};
use super::lone::Lone;
use super::{Outcome, Text};
use crate::Failure;
use crate::attempt::Saved;
use crate::failure::{Fault, Summary};
use crate::time::Timer;

/// The futures of a call. Slot 0 is the inline attempt, and the rest are its hedges.
pub(super) trait Attempts<T, E> {
    /// Polls the attempt in `slot`, starting it if it is new.
    fn poll(self: Pin<&mut Self>, slot: usize, cx: &mut Context<'_>) -> Poll<Outcome<T, E>>;
    /// Drops the attempt in `slot`.
    fn cancel(self: Pin<&mut Self>, slot: usize);
    /// Calls `on_retry`.
    fn retrying(self: Pin<&mut Self>, error: Option<&E>, delay: Duration);
}

pub(super) struct Call<'p, T, E> {
    pub(super) course: Course<'p>,
    /// Only a call that is under way has any. It is dropped by hand, so that
    /// dropping any other call takes one test.
    trouble: ManuallyDrop<Option<Box<Trouble<T, E>>>>,
}

/// What a call allocates once it fails or hedges.
struct Trouble<T, E> {
    progress: Progress,
    results: Results<T, E>,
}

struct Results<T, E> {
    fresh: Option<Own<T, E>>,
    held: Option<Own<T, E>>,
}

/// A result of the caller's own.
struct Own<T, E> {
    result: Result<T, E>,
    text: Option<Text<E>>,
}

impl<'p, T, E> Call<'p, T, E> {
    #[inline]
    pub(super) fn new(course: Course<'p>) -> Self {
        Self {
            course,
            trouble: ManuallyDrop::new(None),
        }
    }

    /// If the call ends in `Ok`, `report` receives its summary.
    #[inline]
    pub(super) fn poll(
        &mut self,
        mut attempts: Pin<&mut impl Attempts<T, E>>,
        mut timer: Pin<&mut Timer>,
        cx: &mut Context<'_>,
        report: Option<&mut Summary>,
    ) -> Poll<Result<T, Failure<E>>> {
        let mut saved = Saved::new();
        let news = match self.trouble.is_some() {
            true => News::Nothing,
            false => match Lone::enter(&mut self.course, &mut saved) {
                Ok(lone) => match attempts.as_mut().poll(0, cx) {
                    Poll::Ready(Outcome {
                        verdict,
                        result: Ok(value),
                        ..
                    }) if verdict.is_ok() => {
                        lone.succeed(verdict, report);
                        return Poll::Ready(Ok(value));
                    }
                    Poll::Ready(outcome) => News::Landed(outcome),
                    Poll::Pending if lone.suspend(timer.as_mut(), cx) => return Poll::Pending,
                    Poll::Pending => News::Nothing,
                },
                Err(Some(denial)) => News::Denied(denial),
                Err(None) => News::Nothing,
            },
        };
        self.drive(attempts, timer, news, cx, report)
    }

    #[cold]
    #[inline(never)]
    fn abandon(&mut self) {
        let trouble = self.trouble.take();
        self.course
            .abandon_all(trouble.as_ref().map(|trouble| &trouble.progress));
    }

    #[cold]
    fn drive(
        &mut self,
        attempts: Pin<&mut dyn Attempts<T, E>>,
        timer: Pin<&mut Timer>,
        news: News<T, E>,
        cx: &mut Context<'_>,
        report: Option<&mut Summary>,
    ) -> Poll<Result<T, Failure<E>>> {
        assert!(
            self.course.is_under_way(),
            "a call was polled after it had finished"
        );
        let Trouble { progress, results } = &mut **self.trouble.get_or_insert_with(Trouble::new);
        let mut typed = Typed { attempts, results };
        let (denial, landed) = match news {
            News::Nothing => (None, None),
            News::Denied(denial) => (Some(denial), None),
            News::Landed(outcome) => (None, Some(typed.receive(outcome))),
        };
        let mut driver = Driver {
            course: &mut self.course,
            progress,
            slots: &mut typed,
            timer,
        };
        let (summary, error) = ready!(driver.poll(denial, landed, cx));
        let held = results.held.take();
        *self.trouble = None;
        let fault = match (held, error) {
            (Some(Own { result, .. }), _) => match result {
                Ok(value) => {
                    if let Some(report) = report {
                        *report = summary;
                    }
                    return Poll::Ready(Ok(value));
                }
                Err(error) => Fault::Own(error),
            },
            (None, Some(error)) => Fault::Library(error),
            (None, None) => {
                unreachable!("a call ends with a result of its own or an error of ours")
            }
        };
        Poll::Ready(Err(Failure::new(fault, summary)))
    }
}

/// What became of the lone flight in this poll.
enum News<T, E> {
    Nothing,
    Denied(Box<Denial>),
    Landed(Outcome<T, E>),
}

impl<T, E> Drop for Call<'_, T, E> {
    #[inline]
    fn drop(&mut self) {
        if self.course.is_under_way() {
            self.abandon();
        }
    }
}

impl<T, E> Trouble<T, E> {
    fn new() -> Box<Self> {
        Box::new(Self {
            progress: Progress::new(),
            results: Results {
                fresh: None,
                held: None,
            },
        })
    }
}

struct Typed<'a, 'f, T, E> {
    attempts: Pin<&'f mut dyn Attempts<T, E>>,
    results: &'a mut Results<T, E>,
}

impl<T, E> Typed<'_, '_, T, E> {
    fn receive(&mut self, outcome: Outcome<T, E>) -> Landing {
        let (verdict, text) = (outcome.verdict, outcome.text);
        let result = match outcome.result {
            Ok(value) => Ok(value),
            Err(Fault::Own(error)) => Err(error),
            Err(Fault::Library(error)) => {
                let error = Some(error);
                return Landing { verdict, error };
            }
        };
        self.results.fresh = Some(Own { result, text });
        Landing {
            verdict,
            error: None,
        }
    }
}

impl<T, E> Slots for Typed<'_, '_, T, E> {
    fn poll(&mut self, slot: usize, cx: &mut Context<'_>) -> Poll<Landing> {
        let outcome = ready!(self.attempts.as_mut().poll(slot, cx));
        Poll::Ready(self.receive(outcome))
    }

    fn cancel(&mut self, slot: usize) {
        self.attempts.as_mut().cancel(slot);
    }

    fn hold_fresh(&mut self) {
        self.results.held = self.results.fresh.take();
    }

    fn drop_fresh(&mut self) {
        self.results.fresh = None;
    }

    fn fresh_text(&self) -> Option<&dyn fmt::Display> {
        Own::text(&self.results.fresh)
    }

    fn held_text(&self) -> Option<&dyn fmt::Display> {
        Own::text(&self.results.held)
    }

    fn retrying(&mut self, delay: Duration) {
        let error = match &self.results.held {
            Some(Own {
                result: Err(error), ..
            }) => Some(error),
            _ => None,
        };
        self.attempts.as_mut().retrying(error, delay);
    }
}

impl<T, E> Own<T, E> {
    fn text(own: &Option<Self>) -> Option<&dyn fmt::Display> {
        match own {
            Some(
                own @ Self {
                    result: Err(_),
                    text: Some(_),
                },
            ) => Some(own),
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
