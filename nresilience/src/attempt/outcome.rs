//! What an attempt gives the executor.

use std::fmt;

use crate::classify::registered;
use crate::error::Cause;
use crate::failure::Fault;
use crate::telemetry::Status;
use crate::{Classify, Error, Failure, Verdict};

/// Writes an error for an event.
pub type Text<E> = fn(&E, &mut fmt::Formatter<'_>) -> fmt::Result;

/// The result of an attempt, with its verdict.
pub struct Outcome<T, E> {
    pub(crate) verdict: Verdict,
    pub(crate) result: Result<T, Fault<E>>,
    pub(crate) text: Option<Text<E>>,
    /// Of a value that is a client's response.
    pub(crate) status: Option<Status>,
}

/// The verdict that the type of `error` gives it, unless it holds the library's `refusal`.
pub(crate) fn verdict_of_error<E>(
    error: &E,
    refusal: Option<Verdict>,
    of_type: fn(&E) -> Verdict,
) -> Verdict {
    refusal.unwrap_or_else(|| of_type(error).in_error())
}

impl<T, E> Outcome<T, E> {
    /// The attempt's own result. `refusal` finds the library's refusal in an
    /// error; it is asked first, so that no classifier can overrule it.
    #[inline]
    pub fn new(
        result: Result<T, E>,
        refusal: impl FnOnce(&E) -> Option<Verdict>,
        classify: impl FnOnce(&Result<T, E>) -> Verdict,
        text: Option<Text<E>>,
    ) -> Self {
        let refused = result.as_ref().err().and_then(refusal);
        let verdict = refused.unwrap_or_else(|| classify(&result));
        Self::of(result, verdict, text)
    }

    #[inline]
    pub(crate) fn of(result: Result<T, E>, verdict: Verdict, text: Option<Text<E>>) -> Self {
        // Not `map_err`, which would be compiled again for each type of value.
        let result = match result {
            Ok(value) => Ok(value),
            Err(error) => Err(Fault::Own(error)),
        };
        Self {
            verdict,
            result,
            text,
            status: None,
        }
    }

    /// The attempt's own result, where `ok` gives the verdict of a value.
    #[inline]
    pub fn classified(result: Result<T, E>, ok: impl FnOnce(&T) -> Verdict) -> Self
    where
        E: Classify,
    {
        let verdict = match &result {
            Ok(value) => ok(value),
            Err(error) => verdict_of_error(error, error.__refusal(), registered::verdict),
        };
        Self::of(result, verdict, Some(E::__text))
    }

    /// An error that came before any work was handed to the dependency.
    #[cfg(any(feature = "reqwest", feature = "tower"))]
    pub(crate) fn unsent(error: E) -> Self
    where
        E: Classify,
    {
        let mut outcome = Self::classified(Err(error), |_| Verdict::OK);
        outcome.verdict = outcome.verdict.not_carried_out();
        outcome
    }

    /// An error of the library's: a limiter's refusal, or that of a nested call.
    pub fn library(error: Error) -> Self {
        Self {
            verdict: error.verdict(),
            result: Err(Fault::Library(error)),
            text: None,
            status: None,
        }
    }

    /// `admit` gave `verdict`, which is not Ok.
    pub fn not_admitted(verdict: Verdict) -> Self {
        Self::library(match verdict.is_self_imposed() {
            true => Error::refused("`admit`", verdict.retry_after()),
            false => Error::new(Cause::NotAdmitted(verdict)),
        })
    }

    /// `before_attempt` failed. Its error is not classified.
    pub fn aborted(error: E, text: Option<Text<E>>) -> Self {
        Self {
            verdict: Verdict::PERMANENT,
            result: Err(Fault::Own(error)),
            text,
            status: None,
        }
    }

    /// Opens the result of a body that returns [`Failure`].
    ///
    /// # Errors
    ///
    /// The outcome itself, if the failure holds no error of the caller's.
    pub fn unnest(result: Result<T, Failure<E>>) -> Result<Result<T, E>, Self> {
        match result.map_err(Failure::into_fault) {
            Ok(value) => Ok(Ok(value)),
            Err(Fault::Own(error)) => Ok(Err(error)),
            Err(Fault::Library(error)) => Err(Self::library(error)),
        }
    }

    /// Its verdict.
    #[inline]
    pub fn verdict(&self) -> Verdict {
        self.verdict
    }
}
