//! The attempt of a function without hooks: its body, and then its verdict.
//!
//! An `async` block around the body would do, but is a second state machine to
//! compile and to resume, and hands its result to the executor through memory.

use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;

use crate::call::Outcome;
#[cfg(feature = "testing")]
use crate::sandbox::Injection;

#[cfg(not(feature = "testing"))]
type Injection = ();

pin_project! {
    pub struct Bare<Body, Judge> {
        #[pin]
        body: Body,
        judge: Judge,
        injection: Injection,
    }
}

/// It must be made inside the attempt.
#[inline]
pub fn bare<Body, Judge, T, E>(body: Body, judge: Judge) -> Bare<Body, Judge>
where
    Body: Future,
    Judge: Fn(Body::Output) -> Outcome<T, E>,
{
    Bare {
        body,
        judge,
        #[cfg(feature = "testing")]
        injection: crate::call::step::injection(),
        #[cfg(not(feature = "testing"))]
        injection: (),
    }
}

impl<Body, Judge, T, E> Future for Bare<Body, Judge>
where
    Body: Future,
    Judge: Fn(Body::Output) -> Outcome<T, E>,
{
    type Output = Outcome<T, E>;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Outcome<T, E>> {
        let this = self.project();
        #[cfg(feature = "testing")]
        if let Err(error) = std::task::ready!(Pin::new(this.injection).poll(cx)) {
            return Poll::Ready(Outcome::library(error));
        }
        match this.body.poll(cx) {
            Poll::Ready(result) => Poll::Ready((this.judge)(result)),
            Poll::Pending => Poll::Pending,
        }
    }
}
