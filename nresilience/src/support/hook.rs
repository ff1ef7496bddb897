//! Calling the hooks of an annotated function. Nothing here is boxed: a hook's
//! future lives in the attempt's.

use std::future::{Ready, ready};

use super::type_query::{Displayer, Last, TypeQuery};
use crate::attempt::Outcome;
use crate::{Attempt, Verdict};

/// Runs a closure that may give away what it borrows.
#[inline]
pub fn once<R>(body: impl FnOnce() -> R) -> R {
    body()
}

/// The function of `admit` or `before_attempt`. `Takes` is inferred.
#[diagnostic::on_unimplemented(
    message = "this hook must be a function that takes nothing or `&Attempt`",
    label = "to pass it something else, call it from a closure, which sees the function's arguments"
)]
pub trait HookFunction<'a, Takes, R> {
    fn call(&self, attempt: &'a Attempt) -> R;
}

#[diagnostic::do_not_recommend]
impl<F: Fn() -> R, R> HookFunction<'_, (), R> for F {
    #[inline]
    fn call(&self, _: &Attempt) -> R {
        self()
    }
}

#[diagnostic::do_not_recommend]
impl<'a, F: Fn(&'a Attempt) -> R, R> HookFunction<'a, Attempt, R> for F {
    #[inline]
    fn call(&self, attempt: &'a Attempt) -> R {
        self(attempt)
    }
}

/// A hook gave a future.
pub struct Later;

/// A hook gave its answer.
pub struct Now;

impl<F: Future> TypeQuery<F> {
    #[inline]
    pub fn __timing(&self) -> Later {
        Later
    }
}

impl<T> Last<T> {
    #[inline]
    pub fn __timing(&self) -> Now {
        Now
    }

    #[inline]
    pub fn __infer_the_same_error(&self) {}
}

impl<V, E> TypeQuery<(Result<V, E>, E)> {
    /// Gives the function's error type to a closure that only ever names `Ok`.
    #[inline]
    pub fn __infer_the_same_error(&self) {}
}

impl Later {
    /// The expansion has already failed to compile, and this keeps that to one error.
    pub fn without_waiting<F: Future>(self, _: F) -> F::Output {
        unreachable!("an async hook on a blocking function does not compile")
    }

    #[inline]
    pub fn future<F>(self, future: F) -> F {
        future
    }
}

impl Now {
    #[inline]
    pub fn without_waiting<T>(self, answer: T) -> T {
        answer
    }

    #[inline]
    pub fn future<T>(self, answer: T) -> Ready<T> {
        ready(answer)
    }
}

/// A `V`, or a `Result<V, G>` where `E: From<G>`.
pub trait Answer<V, E> {
    fn into_result(self) -> Result<V, E>;
}

impl<V, E> Answer<V, E> for V {
    #[inline]
    fn into_result(self) -> Result<V, E> {
        Ok(self)
    }
}

impl<V, E: From<G>, G> Answer<V, E> for Result<V, G> {
    #[inline]
    fn into_result(self) -> Result<V, E> {
        Ok(self?)
    }
}

/// What `before_attempt` gave.
#[diagnostic::on_unimplemented(
    message = "`before_attempt` cannot return `{Self}`",
    label = "it must return `()`, or `Result<(), G>` where the function's error type is `From<G>`"
)]
pub trait Prepared<E> {
    fn answer(self) -> Result<(), E>;
}

#[diagnostic::do_not_recommend]
impl<R: Answer<(), E>, E> Prepared<E> for R {
    #[inline]
    fn answer(self) -> Result<(), E> {
        self.into_result()
    }
}

/// What `admit` gave.
#[diagnostic::on_unimplemented(
    message = "`admit` cannot return `{Self}`",
    label = "it must return `Verdict`, or `Result<Verdict, G>` where the function's error type is `From<G>`"
)]
pub trait Admitted<E> {
    fn answer(self) -> Result<Verdict, E>;
}

#[diagnostic::do_not_recommend]
impl<R: Answer<Verdict, E>, E> Admitted<E> for R {
    #[inline]
    fn answer(self) -> Result<Verdict, E> {
        self.into_result()
    }
}

/// The outcome of an attempt whose `before_attempt` failed.
pub fn aborted<T, E>(text: Displayer<E>, error: E) -> Outcome<T, E> {
    Outcome::aborted(error, Some(text))
}

/// What a hook of a function that is not `async` gave.
#[diagnostic::on_unimplemented(
    message = "a function that is not `async` cannot have an async hook",
    label = "this gives a future: make the hook an ordinary function, or make the function `async`"
)]
pub trait NotAsync {
    #[inline]
    fn check(&self) {}
}

#[diagnostic::do_not_recommend]
impl NotAsync for Now {}
