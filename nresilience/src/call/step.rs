//! The steps of an attempt, for the code that runs inside its future.
//!
//! An attempt with hooks announces each that it has, in this order, and then its
//! body. An attempt without hooks announces nothing.
//!
//! 1. [`preparing`], then `before_attempt`. An error is [`Outcome::aborted`].
//! 2. [`admitting`], then `admit`. An error is judged like the body's, and a
//!    verdict goes through [`admitted`].
//! 3. [`queueing`], awaited. An error is [`Outcome::library`].
//! 4. [`running`], then the body, then `Permits::finish` with its verdict.
//!
//! With or without hooks, `inject!()` comes last before the body.

use super::Outcome;
use crate::attempt::permit::{Acquire, Weighted};
use crate::attempt::{self, Phase};
use crate::{Attempt, Verdict};

#[inline]
fn enter(phase: Phase) -> Attempt {
    attempt::advance(phase);
    Attempt::innermost()
}

/// Announces `before_attempt`, and gives its argument.
#[inline]
pub fn preparing() -> Attempt {
    enter(Phase::Preparing)
}

/// Announces `admit`, and gives its argument.
#[inline]
pub fn admitting() -> Attempt {
    enter(Phase::Admitting)
}

/// Lets the attempt go on if `admit` said Ok.
///
/// # Errors
///
/// The outcome of the attempt, for any other verdict.
#[inline]
pub fn admitted<T, E>(verdict: Verdict) -> Result<(), Outcome<T, E>> {
    if verdict.is_ok() {
        Ok(())
    } else {
        Err(Outcome::not_admitted(verdict))
    }
}

/// Asks for the permits of `limit`, all or none.
#[inline]
pub fn queueing<const N: usize>(claims: [Weighted<'_>; N]) -> Acquire<'_, [Weighted<'_>; N]> {
    attempt::advance(Phase::Queued);
    Acquire::new(claims)
}

/// Announces a wait in this process that is not for [`queueing`]'s permits.
#[cfg(any(feature = "reqwest", feature = "tower"))]
#[inline]
pub(crate) fn waiting() {
    attempt::advance(Phase::Queued);
}

/// Announces the body.
#[inline]
pub fn running() {
    attempt::advance(Phase::Body);
}

/// Draws the faults that a test injects before the body.
#[cfg(feature = "testing")]
#[inline]
pub fn injection() -> crate::sandbox::Injection {
    attempt::frame().faults.draw()
}

/// Serves the faults that a test injects, in an `async` block that gives an `Outcome`.
#[cfg(feature = "testing")]
#[doc(hidden)]
#[macro_export]
macro_rules! __inject {
    () => {
        if let ::core::result::Result::Err(error) = $crate::__private::step::injection().await {
            return $crate::__private::Outcome::library(error);
        }
    };
}

/// Nothing, without the `testing` feature.
#[cfg(not(feature = "testing"))]
#[doc(hidden)]
#[macro_export]
macro_rules! __inject {
    () => {};
}

pub use __inject as inject;
