//! From the result of the body to an [`Outcome`], and from the result of the
//! call back to the written type.
//!
//! Each trait is here for the message that it gives when it is not implemented.
//! The expansion calls it by path, so that rustc cites no bound of ours.

use std::marker::PhantomData;

use super::type_query::{ByRegistration, ByTrait, Finder, Last, TypeQuery};
use crate::attempt::step::Unwrapped;
use crate::attempt::{Outcome, nesting, verdict_of_error};
use crate::classify::registered::{self, HasFunction};
use crate::error::Marker;
use crate::machine::{Effect, Footprint, Retries};
use crate::{Classify, Error, Failure, Verdict};

/// The return type, through any alias.
#[diagnostic::on_unimplemented(
    message = "`#[resilient]` retries on errors, so the function must return a `Result<T, E>`",
    label = "`{Self}` is not a `Result`"
)]
pub trait Returned<T, E> {
    const ERROR: TypeQuery<E> = TypeQuery::NEW;

    fn into_result(self) -> Result<T, E>;
    fn from_result(result: Result<T, E>) -> Self;
}

#[diagnostic::do_not_recommend]
impl<T, E> Returned<T, E> for Result<T, E> {
    #[inline]
    fn into_result(self) -> Self {
        self
    }

    #[inline]
    fn from_result(result: Self) -> Self {
        result
    }
}

/// How the function returns `E`, the error that the executor and the hooks see.
pub struct Style<How, E>(PhantomData<fn(How) -> E>);

/// As it is.
pub enum Flat {}

/// Inside a [`Failure`].
pub enum Full {}

impl<E> TypeQuery<Failure<E>> {
    #[inline]
    pub fn __style(&self) -> Style<Full, E> {
        Style::NEW
    }
}

impl<E> Last<E> {
    #[inline]
    pub fn __style(&self) -> Style<Flat, E> {
        Style::NEW
    }
}

impl<E> Style<Flat, E> {
    #[inline]
    pub fn open<T>(self, result: Result<T, E>) -> Unwrapped<T, E> {
        Ok(result)
    }
}

impl<E> Style<Full, E> {
    #[inline]
    pub fn open<T>(self, result: Result<T, Failure<E>>) -> Unwrapped<T, E> {
        Outcome::unnest(result)
    }
}

/// The methods only tell inference what `E` is.
impl<How, E> Style<How, E> {
    pub const NEW: Self = Self(PhantomData);

    #[inline]
    pub fn error_type(self) -> PhantomData<E> {
        PhantomData
    }

    #[inline]
    pub fn own<T>(&self, result: Result<T, E>) -> Result<T, E> {
        result
    }

    #[inline]
    pub fn ended<T>(&self, outcome: Outcome<T, E>) -> Unwrapped<T, E> {
        Err(outcome)
    }

    #[inline]
    pub fn with<R>(&self, _: &R) -> TypeQuery<(R, E)> {
        TypeQuery::NEW
    }
}

/// An error type that can stand for a failed call.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot hold a timeout or a rejection",
    label = "`{Self}` is not `From<nresilience::Error>`",
    note = "if the type is yours, give it that conversion: with thiserror, the variant `#[error(transparent)] Resilience(#[from] nresilience::Error)`",
    note = "for any type, return `Result<_, nresilience::Failure<{Self}>>`, or give the attribute a `fallback`"
)]
pub trait FromFailure<E>: Sized {
    fn convert(failure: Failure<E>) -> Self;
}

#[diagnostic::do_not_recommend]
impl<E: From<Error>> FromFailure<E> for E {
    #[inline]
    fn convert(failure: Failure<E>) -> Self {
        failure.flatten()
    }
}

#[diagnostic::do_not_recommend]
impl<E> FromFailure<E> for Failure<E> {
    #[inline]
    fn convert(failure: Self) -> Self {
        failure
    }
}

/// The methods of [`Classify`] for `E`, so that only one place needs the bound.
pub struct Classifier<E> {
    verdict: fn(&E) -> Verdict,
    marker: Finder<E>,
}

/// The error type of a function without `classify`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not say which failures are worth retrying",
    label = "`{Self}` is not `Classify`",
    note = "if the type is yours, add `#[derive(nresilience::Classify)]` to it",
    note = "for a type from anyhow, eyre, http, redis, reqwest, serde_json, sqlx, tokio-postgres, tonic or ureq, turn on the nresilience feature of that name",
    note = "for any type, `String` included, give the attribute a `classify` function, or write `nresilience::register_error!({Self}, with = function);`"
)]
pub trait Classified<How>: Sized {
    fn classifier(how: How) -> Classifier<Self>;
}

#[diagnostic::do_not_recommend]
impl<E: Classify> Classified<ByTrait> for E {
    #[inline]
    fn classifier(_: ByTrait) -> Classifier<E> {
        Classifier {
            verdict: registered::verdict,
            marker: E::__marker,
        }
    }
}

#[diagnostic::do_not_recommend]
impl<E: HasFunction<Tag>, Tag> Classified<ByRegistration<Tag>> for E {
    #[inline]
    fn classifier(_: ByRegistration<Tag>) -> Classifier<E> {
        Classifier {
            verdict: E::FUNCTION,
            marker: |_| None,
        }
    }
}

/// The outcome of `result`, where `ok` gives the verdict of a value.
#[inline]
pub fn classified<T, E>(
    result: Result<T, E>,
    error: Classifier<E>,
    (in_sources, text): (Finder<E>, super::Displayer<E>),
    ok: impl Fn(&T) -> Verdict,
) -> Outcome<T, E> {
    let verdict = match &result {
        Ok(value) => ok(value),
        Err(own) => error.verdict_of(own, in_sources),
    };
    Outcome::of(result, verdict, Some(text))
}

impl<E> Classifier<E> {
    fn verdict_of(&self, error: &E, in_sources: Finder<E>) -> Verdict {
        let refusal = find_marker(error, [self.marker, in_sources]).and_then(Marker::refusal);
        verdict_of_error(error, refusal, self.verdict)
    }
}

/// The library's own error inside `error`, by the first of `finders` that reaches it.
#[inline]
pub fn find_marker<E>(error: &E, finders: [Finder<E>; 2]) -> Option<&Marker> {
    finders.iter().find_map(|find| find(error))
}

/// The result of a function, whose own error may hold one of the library's.
#[inline]
pub fn complete<T, E, Written>(
    finders: [Finder<E>; 2],
    convert: fn(Failure<E>) -> Written,
    result: Result<T, Failure<E>>,
) -> Result<T, Written> {
    match result {
        Ok(value) => Ok(value),
        Err(failure) => Err(convert(tell_own_error(failure, finders))),
    }
}

fn tell_own_error<E>(failure: Failure<E>, finders: [Finder<E>; 2]) -> Failure<E> {
    failure.tell_own_error(|own| find_marker(own, finders))
}

/// An `Ok` type called `Response`, under the `"http"` preset.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not `Classify`, so a 503 would count as a success",
    label = "the \"http\" preset asks a response for its verdict",
    note = "for a response of reqwest or http, turn on the nresilience feature `reqwest` or `http`",
    note = "for a type of your own, implement `Classify` or give the attribute a `classify` function"
)]
pub trait Response {
    #[inline]
    fn check() {}
}

#[diagnostic::do_not_recommend]
impl<T: Classify> Response for T {}

/// A `fallback` that is running. Unless it succeeds, the enclosing calls hear that
/// the retries of its call were spent.
pub struct Fallback(bool);

impl Fallback {
    pub fn after<E>(failure: &Failure<E>) -> Self {
        Self(failure.awaits_fallback())
    }

    pub fn finish<T, E>(mut self, result: Result<T, E>) -> Result<T, E> {
        self.0 &= result.is_err();
        result
    }
}

impl Drop for Fallback {
    fn drop(&mut self) {
        nesting::report(None, Footprint::of(Effect::None, Retries::spent_if(self.0)));
        if self.0 {
            nesting::note_give_up();
        }
    }
}
