//! The part of an attempt that follows its opening.
//!
//! A stream that is not resumed makes no attempt after its first item. So its call can
//! go on with only this part, and let go of all that the opening borrowed.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Mutex;
use std::task::Poll;

use super::items::Items;
use super::reader::End;
use crate::Failure;
use crate::attempt::Outcome;
use crate::drive::Execution;
use crate::sync::lock;

/// Holds that part of the attempt in flight, where the code around the call can reach it.
pub struct Rest<Fut>(Mutex<Option<Pin<Box<Fut>>>>);

/// A call that has only the rest of its last attempt.
pub(crate) type Last<'p, Fut, E> = Execution<'p, fn() -> Pin<Box<Fut>>, Pin<Box<Fut>>, End, E>;

impl<Fut> Default for Rest<Fut> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<Fut: Future<Output = Outcome<End, E>>, E> Rest<Fut> {
    /// Awaits `rest`, and keeps it here between polls.
    pub fn run(&self, rest: Fut) -> impl Future<Output = Outcome<End, E>> {
        *lock(&self.0) = Some(Box::pin(rest));
        let held = Held(self);
        poll_fn(move |cx| {
            let Some(mut rest) = held.take() else {
                return Poll::Pending;
            };
            let polled = rest.as_mut().poll(cx);
            *lock(&held.0.0) = Some(rest);
            polled
        })
    }

    /// The stream, which has its first item or has ended, without its opening.
    pub(crate) fn take_over<'p, O, Opening, T>(
        &self,
        items: Items<Execution<'p, O, Opening, End, E>, T, Failure<E>>,
    ) -> Items<Last<'p, Fut, E>, T, Failure<E>> {
        let no_attempt: fn() -> _ =
            || unreachable!("a stream that has given an item is not opened again");
        let rest = lock(&self.0).take();
        items.map_call(|call| call.hand_on(rest, no_attempt))
    }
}

/// Drops the rest with its attempt.
struct Held<'a, Fut>(&'a Rest<Fut>);

impl<Fut> Held<'_, Fut> {
    fn take(&self) -> Option<Pin<Box<Fut>>> {
        lock(&self.0.0).take()
    }
}

impl<Fut> Drop for Held<'_, Fut> {
    fn drop(&mut self) {
        self.take();
    }
}
