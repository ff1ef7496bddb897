//! The steps of an attempt, for the code that runs inside its future.
//!
//! [`steps!`] is their order, for code that can await. The future of a
//! [`Run`](crate::Run) has to have a name, so `steps_future` polls the same steps by hand.

use std::pin::Pin;
use std::task::{Context, Poll};

use super::permit::{Acquire, Claims, Permits, Weighted};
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
        $(#[allow(unused_assignments)] let mut $permits = ::core::option::Option::None;)?
        #[allow(unused_labels)]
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

/// Goes on to `next`, unless the attempt is out of time. Gives the attempt as it then stands.
#[inline]
fn advance(next: Step) -> Option<Frame> {
    let mut frame = context::innermost()?;
    let attempt = &mut frame.attempt;
    if attempt.time.timed || attempt.inner != Footprint::NONE || context::is_nested() {
        return advance_after_a_hook(next);
    }
    attempt.time.step = next;
    context::set_innermost(Some(frame));
    Some(frame)
}

#[inline(never)]
fn advance_after_a_hook(next: Step) -> Option<Frame> {
    let mut frame = context::innermost()?;
    let time = &mut frame.attempt.time;
    let now = if time.timed {
        frame.watch.now()
    } else {
        time.began
    };
    let left = time.step;
    if let Some(took) = time.advance(next, frame.time, now) {
        context::set_innermost(Some(frame));
        nesting::change_step(left, took, next);
    }
    Some(frame)
}

/// Begins `before_attempt`, and gives its argument.
#[inline]
pub fn before_attempt() -> Attempt {
    Attempt::of(advance(Step::BeforeAttempt))
}

/// Begins `admit`, and gives its argument.
#[inline]
pub fn admit() -> Attempt {
    Attempt::of(advance(Step::Admit))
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
    let waited = |frame: Frame| frame.attempt.time.timed && frame.attempt.time.step == Step::Queue;
    if context::innermost().is_some_and(waited) && drain::grace_ends() <= crate::time::now() {
        return BodyStart::AfterGrace;
    }
    match advance(Step::Body) {
        Some(frame) if frame.attempt.time.step != Step::Body => BodyStart::OutOfTime,
        frame => BodyStart::Now(frame.map_or(FaultRule::NONE, |frame| frame.faults).draw()),
    }
}

/// Draws the faults that a test injects before a body that has no other step.
#[inline]
pub fn injection() -> Injection {
    (context::innermost().map_or(FaultRule::NONE, |frame| frame.faults)).draw()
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
pub fn release<T, E, L: Claims>(permits: Option<Permits<L>>, outcome: &Outcome<T, E>) {
    if let Some(permits) = permits {
        permits.finish(outcome.verdict());
    }
}
