//! The steps of an attempt, for the code that runs inside its future.
//!
//! [`steps!`] is their order, for code that can await. The future of a
//! [`Run`](crate::Run) has to have a name, so `steps_future` polls the same steps by hand.

use std::pin::Pin;
use std::task::{Context, Poll};

pub use super::permit::settle::holding;
use super::permit::{Acquire, Held, Weighted};
use super::{Frame, Outcome, context, nesting};
use crate::control::timeout::Step;
use crate::error::Cause;
use crate::machine::Footprint;
use crate::sandbox::{FaultRule, Injection};
use crate::{Attempt, Error, Verdict, drain};

/// The steps of one attempt, in an `async` block that gives its [`Outcome`].
///
/// `before_attempt` gives `Result<(), Outcome>`, `admit` gives `Result<Verdict, E>` and
/// `queue` gives `Result<Permits, Error>`. `body` gives the outcome, or with `classify`
/// an [`Unwrapped`], so that an error from `admit` is classified like the body's.
#[doc(hidden)]
#[macro_export]
macro_rules! __steps {
    (
        $(before_attempt($preparing:ident) $before_attempt:tt)?
        $(admit($admitting:ident) $admit:tt)?
        $(queue($permits:ident) $queue:tt)?
        body $body:tt
        $(classify($result:ident) $classify:tt)?
    ) => {{
        $(
            let $preparing = $crate::__private::step::before_attempt();
            if let ::core::result::Result::Err(outcome) = $before_attempt {
                return outcome;
            }
        )?
        $(
            #[allow(unused_assignments, reason = "only `admit` skips the queue")]
            let mut $permits = ::core::option::Option::None;
        )?
        #[allow(unused_labels, reason = "only `admit` leaves early")]
        let outcome = 'steps: {
            $(
                let $admitting = $crate::__private::step::admit();
                if let ::core::option::Option::Some(instead) = $crate::__private::step::instead_of_body($admit) {
                    break 'steps instead;
                }
            )?
            $(
                $crate::__private::step::queue();
                $permits = ::core::option::Option::Some(match $queue {
                    ::core::result::Result::Ok(permits) => permits,
                    ::core::result::Result::Err(error) => return $crate::__private::Outcome::library(error),
                });
            )?
            if let ::core::result::Result::Err(error) = $crate::__private::step::body().await {
                return $crate::__private::Outcome::library(error);
            }
            $body
        };
        $(
            let outcome = match outcome {
                ::core::result::Result::Ok($result) => $classify,
                ::core::result::Result::Err(outcome) => outcome,
            };
        )?
        $($crate::__private::step::release($permits, &outcome);)?
        outcome
    }};
}

pub use __steps as steps;

/// A result to be classified, or an outcome that needs no classifying.
pub type Unwrapped<T, E> = Result<Result<T, E>, Outcome<T, E>>;

/// Goes on to `next`, unless the attempt is out of time. The clock is read only if
/// a step may have taken time.
#[inline]
fn advance(next: Step) {
    let is_simple = |frame: &&mut Frame| {
        !frame.attempt.time.timed && frame.attempt.inner == Footprint::NONE && !context::is_nested()
    };
    let simply = |frame: &mut Frame| frame.attempt.time.step = next;
    if context::with_innermost(|frame| frame.as_mut().filter(is_simple).map(simply)).is_none() {
        advance_and_report(next);
    }
}

#[inline(never)]
fn advance_and_report(next: Step) {
    let left = context::with_innermost(|frame| {
        let frame = frame.as_mut()?;
        let time = &mut frame.attempt.time;
        let now = if time.timed {
            frame.watch.now()
        } else {
            time.began
        };
        let left = (time.step, frame.watch.timestamp(now));
        time.advance(next, frame.time, now).then_some(left)
    });
    if let Some((left, now)) = left {
        nesting::change_step(left, next, now);
    }
}

/// Begins `before_attempt`, and gives its argument.
#[inline]
pub fn before_attempt() -> Attempt {
    advance(Step::BeforeAttempt);
    context::with_innermost(|frame| Attempt::of(frame.as_ref()))
}

/// Begins `admit`, and gives its argument.
#[inline]
pub fn admit() -> Attempt {
    advance(Step::Admit);
    context::with_innermost(|frame| Attempt::of(frame.as_ref()))
}

/// What stands for the result of the body, unless `admit` said Ok.
#[inline]
pub fn instead_of_body<T, E>(answer: Result<Verdict, E>) -> Option<Unwrapped<T, E>> {
    match answer {
        Ok(verdict) => (!verdict.is_ok()).then(|| Err(Outcome::not_admitted(verdict))),
        Err(error) => Some(Ok(Err(error))),
    }
}

/// Begins the wait for permits.
#[inline]
pub fn queue() {
    advance(Step::Queue);
}

/// Begins a wait for the server's quota, inside the `queue` step. [`queue`] ends it.
#[cfg(any(feature = "reqwest", feature = "tower"))]
pub(crate) fn quota() {
    advance(Step::Quota);
}

/// When the call began.
#[cfg(any(feature = "reqwest", feature = "tower"))]
pub(crate) fn call_began() -> crate::timestamp::Timestamp {
    let began = |frame: Frame| frame.watch.timestamp(crate::elapsed::Elapsed::START);
    context::innermost().map_or_else(crate::time::now, began)
}

/// When the current step began.
#[cfg(any(feature = "reqwest", feature = "tower"))]
pub(crate) fn began() -> crate::timestamp::Timestamp {
    let began = |frame: Frame| frame.watch.timestamp(frame.attempt.time.began);
    context::innermost().map_or_else(crate::time::now, began)
}

/// Asks for the permits of `limit`, all or none.
#[inline]
pub fn acquire<const N: usize>(claims: [Weighted<'_>; N]) -> Acquire<'_, [Weighted<'_>; N]> {
    Acquire::new(claims)
}

/// Begins the body, which may start when the future is ready.
#[inline]
pub fn body() -> BodyStart {
    let read = |frame: &Frame| (frame.attempt.time.step, frame.attempt.time.timed);
    let step = || context::with_innermost(|frame| frame.as_ref().map(read));
    if step() == Some((Step::Queue, true)) && drain::grace_ends() <= crate::time::now() {
        return BodyStart::AfterGrace;
    }
    advance(Step::Body);
    match step() {
        Some((Step::Body, _)) | None => BodyStart::Now(injection()),
        Some(_) => BodyStart::OutOfTime,
    }
}

/// Draws the faults that a test injects before the body.
#[inline]
pub fn injection() -> Injection {
    let faults = context::with_innermost(|frame| frame.as_ref().map(|frame| frame.faults));
    faults.unwrap_or(FaultRule::NONE).draw()
}

/// The future of [`body`]. Once it has given `Ok`, it stays ready.
#[must_use = "futures do nothing unless awaited"]
pub enum BodyStart {
    /// The body starts after any faults that a test injects.
    Now(Injection),
    /// The attempt is about to be cut.
    OutOfTime,
    /// Its permits came after the grace of a drain.
    AfterGrace,
}

impl Future for BodyStart {
    type Output = Result<(), Error>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        match &mut *self {
            Self::Now(injection) => Pin::new(injection).poll(cx),
            Self::OutOfTime => Poll::Pending,
            Self::AfterGrace => Poll::Ready(Err(Error::new(Cause::GraceOver))),
        }
    }
}

/// Gives back the permits of an attempt, if it got as far as taking them.
#[inline]
pub fn release<T, E>(mut permits: Option<impl Held>, outcome: &Outcome<T, E>) {
    permits.report(outcome.verdict());
}
