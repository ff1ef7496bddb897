//! The shapes that a hook of [`Run`](crate::Run) may have.
//!
//! Each shape has a marker type, which the compiler infers. An async hook is
//! boxed: its future may borrow the [`Attempt`], and has no name to store it by.

use std::marker::PhantomData;
use std::pin::Pin;

use crate::{Attempt, Verdict};

/// What a hook gives, at once or later.
pub enum Reply<'a, E> {
    Now(Result<Verdict, E>),
    Later(Awaited<'a, E>),
}

pub(super) type Awaited<'a, E> = Pin<Box<dyn Future<Output = Result<Verdict, E>> + Send + 'a>>;

/// A `V`, or a `Result<V, G>` where `E: From<G>`.
#[diagnostic::on_unimplemented(
    message = "this hook must give `{V}` or `Result<{V}, _>`, not `{Self}`",
    note = "the call's error type must implement `From` for the hook's"
)]
pub trait Answer<V, E, Marker> {
    /// The answer as a verdict, where `()` is Ok.
    ///
    /// # Errors
    ///
    /// The hook's own error, converted.
    fn into_verdict(self) -> Result<Verdict, E>;
}

pub struct Plain;
pub struct Fallible;

impl<E> Answer<(), E, Plain> for () {
    fn into_verdict(self) -> Result<Verdict, E> {
        Ok(Verdict::OK)
    }
}

impl<E> Answer<Verdict, E, Plain> for Verdict {
    fn into_verdict(self) -> Result<Verdict, E> {
        Ok(self)
    }
}

impl<V: Answer<V, E, Plain>, E: From<G>, G> Answer<V, E, Fallible> for Result<V, G> {
    fn into_verdict(self) -> Result<Verdict, E> {
        self?.into_verdict()
    }
}

/// A function or closure, sync or async, that takes nothing or `&Attempt` and
/// gives an [`Answer`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be used as this hook",
    note = "a hook takes nothing or `&Attempt` (write the type in a closure), and gives `{V}` or `Result<{V}, _>`",
    note = "it must be `Clone`, and an async one must be `Send`"
)]
pub trait Hook<'a, V, E, Marker>: Clone {
    /// [`Now`] or [`Later`].
    type Timing;

    /// Calls it.
    fn ask(self, attempt: Attempt) -> Reply<'a, E>;
}

/// A hook gives its answer.
pub struct Now;
/// A hook gives a future.
pub struct Later;

pub struct TakesNothing;
pub struct TakesAttempt;
pub struct Async<Takes>(PhantomData<Takes>);

impl<'a, F, R, V, E, M> Hook<'a, V, E, (TakesNothing, M)> for F
where
    F: FnOnce() -> R + Clone,
    R: Answer<V, E, M>,
{
    type Timing = Now;

    fn ask(self, _: Attempt) -> Reply<'a, E> {
        Reply::Now(self().into_verdict())
    }
}

impl<'a, F, R, V, E, M> Hook<'a, V, E, (TakesAttempt, M)> for F
where
    F: FnOnce(&Attempt) -> R + Clone,
    R: Answer<V, E, M>,
{
    type Timing = Now;

    fn ask(self, attempt: Attempt) -> Reply<'a, E> {
        Reply::Now(self(&attempt).into_verdict())
    }
}

impl<'a, F, Fut, V, E, M> Hook<'a, V, E, (Async<TakesNothing>, M)> for F
where
    F: FnOnce() -> Fut + Clone,
    Fut: Future<Output: Answer<V, E, M>> + Send + 'a,
{
    type Timing = Later;

    fn ask(self, _: Attempt) -> Reply<'a, E> {
        let future = self();
        Reply::Later(Box::pin(async move { future.await.into_verdict() }))
    }
}

/// An async function of an attempt that lives for `'t`.
pub trait AsyncOf<'t, R> {
    type Future: Future<Output = R> + Send;

    fn call(self, attempt: &'t Attempt) -> Self::Future;
}

impl<'t, F, Fut> AsyncOf<'t, Fut::Output> for F
where
    F: FnOnce(&'t Attempt) -> Fut,
    Fut: Future + Send,
{
    type Future = Fut;

    fn call(self, attempt: &'t Attempt) -> Fut {
        self(attempt)
    }
}

impl<'a, F, R, V, E, M> Hook<'a, V, E, (Async<TakesAttempt>, M, R)> for F
where
    F: for<'t> AsyncOf<'t, R> + Clone + Send + 'a,
    R: Answer<V, E, M> + 'a,
{
    type Timing = Later;

    fn ask(self, attempt: Attempt) -> Reply<'a, E> {
        Reply::Later(Box::pin(
            async move { self.call(&attempt).await.into_verdict() },
        ))
    }
}
