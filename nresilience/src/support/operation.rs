//! The closure that an annotated function hands to the executor.
//!
//! It is `FnOnce + Clone`, which of all the closure bounds admits the most
//! signatures. The compiler quotes a bound that fails, comment included.

use std::marker::PhantomData;
use std::time::Duration;

use crate::attempt::Outcome;
use crate::drive::{Execution, Operation, Places, UntypedCall};

/// The future of a call.
///
/// The expansion holds `_kept` across the await. It weighs nothing, and rustc
/// reaches it before the fields of the executor when it explains why a call is
/// not `Send`, so the explanation names the user's types and not ours.
#[inline]
pub fn execute<O, Fut, T, E, H: Places<Fut>>(
    call: UntypedCall<'_>,
    hedges: H,
    operation: O,
    _kept: PhantomData<(Fut, T, E)>,
) -> Execution<'_, O, Fut, T, E, H>
where
    O: Operation<Fut, E>,
    Fut: Future<Output = Outcome<T, E>>,
{
    Execution::with(call, hedges, operation)
}

/// The places for the hedges of a preset that has none, unless a configuration gives it one.
#[cfg(feature = "config")]
pub use crate::drive::Hedges as HedgesIfConfigured;
#[cfg(not(feature = "config"))]
pub use crate::drive::NoHedges as HedgesIfConfigured;

/// An operation that runs a clone of `attempt` each time.
#[inline]
pub fn repeat<F, Fut>(attempt: F) -> impl FnMut() -> Fut
where
    F: FnOnce() -> Fut,
    F: Clone, // Each attempt clones the arguments that it moves: borrow this one, or make it `Clone`.
{
    move || attempt.clone()()
}

/// What the closure of a function with `on_retry` is called for.
pub enum Request<'a, E> {
    /// To give the future of an attempt.
    Attempt,
    /// To hear of a retry, and give nothing.
    Retry(Option<&'a E>, Duration),
}

struct WithOnRetry<F>(F);

/// As [`repeat`], for a function with `on_retry`.
#[inline]
pub fn repeat_with_on_retry<F, Fut, E>(_: PhantomData<E>, closure: F) -> impl Operation<Fut, E>
where
    F: FnOnce(Request<'_, E>) -> Option<Fut>,
    F: Clone, // Each attempt clones the arguments that it moves: borrow this one, or make it `Clone`.
{
    WithOnRetry(closure)
}

impl<F, Fut, E> Operation<Fut, E> for WithOnRetry<F>
where
    F: FnOnce(Request<'_, E>) -> Option<Fut> + Clone,
{
    #[inline]
    fn attempt(&mut self) -> Fut {
        self.0.clone()(Request::Attempt).expect("the expansion gives a future for each attempt")
    }

    fn retrying(&mut self, error: Option<&E>, delay: Duration) {
        self.0.clone()(Request::Retry(error, delay));
    }
}
