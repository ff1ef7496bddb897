//! One attempt of a [`Run`](super::Run): its hooks, its permits and its body.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use pin_project_lite::pin_project;

use super::hook::{Awaited, Reply};
use super::places::{Judge, OnRetry, Slot};
use super::{Operation, Outcome, step};
use crate::attempt::permit::{Acquire, Claims, Permits, Weighted};

/// What each attempt has a copy of, beside its body.
#[derive(Clone)]
pub(super) struct Hooks<B, A, L, C> {
    pub(super) before: B,
    pub(super) admit: A,
    pub(super) claims: L,
    pub(super) judge: C,
}

/// The operation of a [`Run`](super::Run).
pub(super) struct Recipe<F, H, R> {
    pub(super) body: F,
    pub(super) hooks: H,
    pub(super) on_retry: R,
}

impl<'p, F: Clone, Fut, E, H: Clone, L: Claims, R: OnRetry<E>>
    Operation<Steps<'p, F, Fut, E, H, L>, E> for Recipe<F, H, R>
{
    #[inline]
    fn attempt(&mut self) -> Steps<'p, F, Fut, E, H, L> {
        Steps {
            running: None,
            stage: Stage::New,
            body: Some(self.body.clone()),
            hooks: self.hooks.clone(),
        }
    }

    fn retrying(&mut self, error: Option<&E>, delay: Duration) {
        self.on_retry.call(error, delay);
    }
}

enum Stage<'p, E, L: Claims> {
    New,
    Preparing(Awaited<'p, E>),
    Prepared,
    Admitting(Awaited<'p, E>),
    Admitted,
    Queued(Acquire<'p, L>),
    Running {
        permits: Option<Permits<L>>,
        #[cfg(feature = "testing")]
        injection: crate::sandbox::Injection,
    },
}

pin_project! {
    pub(super) struct Steps<'p, F, Fut, E, H, L: Claims> {
        #[pin]
        running: Option<Fut>,
        stage: Stage<'p, E, L>,
        body: Option<F>,
        hooks: H,
    }
}

impl<'p, E, const N: usize> Stage<'p, E, [Weighted<'p>; N]> {
    #[inline]
    fn running(permits: Option<Permits<[Weighted<'p>; N]>>) -> Self {
        step::running();
        Self::Running {
            permits,
            #[cfg(feature = "testing")]
            injection: step::injection(),
        }
    }

    /// Goes through the steps before the body. An error ends the attempt.
    #[inline]
    fn poll_hooks<T>(
        &mut self,
        hooks: &Hooks<impl Slot<'p, E>, impl Slot<'p, E>, [Weighted<'p>; N], impl Judge<T, E>>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Outcome<T, E>>> {
        let prepared = |answer: Result<_, E>| match answer {
            Ok(_) => Ok(Self::Prepared),
            Err(error) => Err(Outcome::aborted(error, hooks.judge.text())),
        };
        let admitted = |answer| match answer {
            Ok(verdict) => step::admitted(verdict).map(|()| Self::Admitted),
            Err(error) => Err(hooks.judge.judge(Err(error))),
        };
        loop {
            *self = match self {
                Self::New => match hooks.before.ask(step::preparing) {
                    None => Self::Prepared,
                    Some(Reply::Now(answer)) => prepared(answer)?,
                    Some(Reply::Later(future)) => Self::Preparing(future),
                },
                Self::Preparing(future) => prepared(ready!(future.as_mut().poll(cx)))?,
                Self::Prepared => match hooks.admit.ask(step::admitting) {
                    None => Self::Admitted,
                    Some(Reply::Now(answer)) => admitted(answer)?,
                    Some(Reply::Later(future)) => Self::Admitting(future),
                },
                Self::Admitting(future) => admitted(ready!(future.as_mut().poll(cx)))?,
                Self::Admitted if N == 0 => Self::running(None),
                Self::Admitted => Self::Queued(step::queueing(hooks.claims)),
                Self::Queued(acquire) => Self::running(Some(
                    ready!(Pin::new(acquire).poll(cx)).map_err(Outcome::library)?,
                )),
                #[cfg(feature = "testing")]
                Self::Running { injection, .. } => {
                    return Pin::new(injection).poll(cx).map_err(Outcome::library);
                }
                #[cfg(not(feature = "testing"))]
                Self::Running { .. } => return Poll::Ready(Ok(())),
            };
        }
    }
}

impl<'p, F, Fut, T, E, B, A, C, const N: usize> Future
    for Steps<'p, F, Fut, E, Hooks<B, A, [Weighted<'p>; N], C>, [Weighted<'p>; N]>
where
    F: FnOnce() -> Fut,
    Fut: Future<Output = Result<T, E>>,
    B: Slot<'p, E>,
    A: Slot<'p, E>,
    C: Judge<T, E>,
{
    type Output = Outcome<T, E>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        if let Err(outcome) = ready!(this.stage.poll_hooks(this.hooks, cx)) {
            return Poll::Ready(outcome);
        }
        if let Some(body) = this.body.take() {
            this.running.set(Some(body()));
        }
        let result = ready!(
            this.running
                .as_pin_mut()
                .map_or(Poll::Pending, |body| body.poll(cx))
        );
        let outcome = this.hooks.judge.judge(result);
        if let Stage::Running { permits, .. } = this.stage
            && let Some(permits) = permits.take()
        {
            permits.finish(outcome.verdict());
        }
        Poll::Ready(outcome)
    }
}
