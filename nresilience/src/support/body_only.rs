//! The attempt of a function without hooks: its body, and then its verdict.
//!
//! An `async` block around the body would do, but is a second state machine to
//! compile and to resume, and hands its result to the executor through memory.

use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;

use crate::attempt::{Outcome, step};
use crate::sandbox::Injection;

pin_project! {
    pub struct BodyOnly<Body, Classify> {
        #[pin]
        body: Body,
        classify: Classify,
        injection: Injection,
    }
}

/// It must be made inside the attempt.
#[inline]
pub fn body_only<Body, Classify, T, E>(body: Body, classify: Classify) -> BodyOnly<Body, Classify>
where
    Body: Future,
    Classify: Fn(Body::Output) -> Outcome<T, E>,
{
    BodyOnly {
        body,
        classify,
        injection: step::injection(),
    }
}

impl<Body, Classify, T, E> Future for BodyOnly<Body, Classify>
where
    Body: Future,
    Classify: Fn(Body::Output) -> Outcome<T, E>,
{
    type Output = Outcome<T, E>;

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Outcome<T, E>> {
        let this = self.project();
        // Nothing is compiled for each function without the feature.
        #[cfg(feature = "testing")]
        if let Err(error) = std::task::ready!(Pin::new(this.injection).poll(cx)) {
            return Poll::Ready(Outcome::library(error));
        }
        match this.body.poll(cx) {
            Poll::Ready(result) => Poll::Ready((this.classify)(result)),
            Poll::Pending => Poll::Pending,
        }
    }
}
