//! The slots that a [`Run`](crate::Run) has for its hooks.

use std::marker::PhantomData;
use std::time::Duration;

use super::hook::{Now, Reply};
use super::permit::Held;
use super::{Outcome, Text};
use crate::classify::erased;
use crate::error::Marker;
use crate::limit::Claims;
use crate::{Attempt, Classify, Verdict, Weighted};

/// A hook that was not given.
#[derive(Clone, Copy, Debug)]
pub struct Absent;

/// A slot in which nothing has been put yet.
#[diagnostic::on_unimplemented(
    message = "this call already has that hook, and a second would replace it",
    note = "join the two in one closure; for several limiters, give `limit` an array"
)]
pub trait Vacant {}

impl Vacant for Absent {}
impl Vacant for ByError {}
impl Vacant for [(); 0] {}

/// How many limiters a call has. It stands for the claims in the type of a call, which so names
/// its lifetime once. With a second, rustc cannot prove `join_all` of such calls `Send`.
pub trait ClaimCount {
    type Claims<'p>: Claims;
}

impl<const N: usize> ClaimCount for [(); N] {
    type Claims<'p> = [Weighted<'p>; N];
}

/// A hook that was given, with the way to call it.
pub struct Given<'p, H, E, Timing> {
    pub(crate) timing: PhantomData<Timing>,
    pub(crate) hook: H,
    pub(crate) ask: fn(H, Attempt) -> Reply<'p, E>,
}

/// The slot for `before_attempt` or `admit`.
pub trait Slot<'p, E>: Clone {
    /// Calls the hook, if there is one, with what `announce` gives.
    fn ask(&self, announce: fn() -> Attempt) -> Option<Reply<'p, E>>;
}

impl<'p, E> Slot<'p, E> for Absent {
    #[inline]
    fn ask(&self, _: fn() -> Attempt) -> Option<Reply<'p, E>> {
        None
    }
}

impl<'p, H: Clone, E, Timing> Slot<'p, E> for Given<'p, H, E, Timing> {
    #[inline]
    fn ask(&self, announce: fn() -> Attempt) -> Option<Reply<'p, E>> {
        Some((self.ask)(self.hook.clone(), announce()))
    }
}

impl<H: Clone, E, Timing> Clone for Given<'_, H, E, Timing> {
    fn clone(&self) -> Self {
        Self {
            hook: self.hook.clone(),
            ask: self.ask,
            timing: PhantomData,
        }
    }
}

/// A slot whose hook needs no runtime.
#[diagnostic::on_unimplemented(
    message = "a blocking call cannot have an async hook",
    label = "`before_attempt` and `admit` must not be async here",
    note = "make the hook an ordinary function, or use `Policy::run` in async code"
)]
pub trait NotAsync {}

#[diagnostic::do_not_recommend]
impl NotAsync for Absent {}
#[diagnostic::do_not_recommend]
impl<H, E> NotAsync for Given<'_, H, E, Now> {}

/// How a result gets its verdict.
#[diagnostic::on_unimplemented(
    message = "`{E}` does not say which failures are worth retrying",
    label = "`{E}` is not `Classify`",
    note = "if the type is yours, add `#[derive(nresilience::Classify)]` to it",
    note = "for a type from a crate that nresilience knows, turn on the feature of that name",
    note = "for any type, `String` included, add `.classify(|result| ...)` to the call"
)]
pub trait ClassifySlot<T, E>: Clone {
    fn text(&self) -> Option<Text<E>>;

    /// The library's error inside `error`.
    fn marker(error: &E) -> Option<&Marker>;

    fn outcome(&self, result: Result<T, E>) -> Outcome<T, E>;

    /// Tells `permits` of a verdict that a body has earned before its end.
    #[inline]
    fn report_early(&self, _permits: &mut impl Held) {}
}

/// Errors are classified, and every value is Ok.
#[derive(Clone, Copy, Debug)]
pub struct ByError;

/// Values are classified too.
#[derive(Clone, Copy, Debug)]
pub struct ByValue;

/// A function classifies.
#[derive(Clone, Copy, Debug)]
pub struct ByFunction<C>(pub(crate) C);

#[diagnostic::do_not_recommend]
impl<T, E: Classify> ClassifySlot<T, E> for ByError {
    fn text(&self) -> Option<Text<E>> {
        Some(E::__text)
    }

    fn marker(error: &E) -> Option<&Marker> {
        error.__marker()
    }

    #[inline]
    fn outcome(&self, result: Result<T, E>) -> Outcome<T, E> {
        Outcome::classified(result, |_| Verdict::OK)
    }
}

#[diagnostic::do_not_recommend]
impl<T: Classify, E: Classify> ClassifySlot<T, E> for ByValue {
    fn text(&self) -> Option<Text<E>> {
        Some(E::__text)
    }

    fn marker(error: &E) -> Option<&Marker> {
        error.__marker()
    }

    #[inline]
    fn outcome(&self, result: Result<T, E>) -> Outcome<T, E> {
        Outcome::classified(result, T::verdict)
    }
}

#[diagnostic::do_not_recommend]
impl<T, E: 'static, C: Fn(&Result<T, E>) -> Verdict + Clone> ClassifySlot<T, E> for ByFunction<C> {
    fn text(&self) -> Option<Text<E>> {
        None
    }

    fn marker(error: &E) -> Option<&Marker> {
        erased::marker_in_any(error)
    }

    #[inline]
    fn outcome(&self, result: Result<T, E>) -> Outcome<T, E> {
        let refusal = |error: &E| <Self as ClassifySlot<T, E>>::marker(error)?.refusal();
        Outcome::new(result, refusal, &self.0, None)
    }
}

/// The slot for `on_retry`.
pub trait OnRetry<E> {
    fn call(&mut self, error: Option<&E>, delay: Duration);
}

impl<E> OnRetry<E> for Absent {
    fn call(&mut self, _: Option<&E>, _: Duration) {}
}

impl<E, F: FnMut(Option<&E>, Duration)> OnRetry<E> for F {
    fn call(&mut self, error: Option<&E>, delay: Duration) {
        self(error, delay);
    }
}
