//! One attempt of a [`Run`](crate::Run): its hooks, its permits and its body.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::Outcome;
use super::hook::{Awaited, Reply};
use super::hook_slots::{ClassifySlot, Slot};
use super::permit::settle::with_permits;
use super::permit::{Acquire, Claims, Permits, Weighted};
use super::step::{self, BodyStart};

/// What each attempt has a copy of, beside its body.
#[derive(Clone)]
pub(crate) struct Hooks<B, A, L, C> {
    pub(crate) before: B,
    pub(crate) admit: A,
    pub(crate) claims: L,
    pub(crate) classify: C,
}

enum Stage<'p, E, L: Claims> {
    New,
    Preparing(Awaited<'p, E>),
    Prepared,
    Admitting(Awaited<'p, E>),
    Admitted,
    Queued(Acquire<'p, L>),
    Body(Option<Permits<L>>, BodyStart),
}

pin_project! {
    pub(crate) struct Steps<'p, F, Fut, E, H, L: Claims> {
        #[pin]
        running: Option<Fut>,
        stage: Stage<'p, E, L>,
        body: Option<F>,
        hooks: H,
    }

    impl<F, Fut, E, H, L: Claims> PinnedDrop for Steps<'_, F, Fut, E, H, L> {
        fn drop(this: Pin<&mut Self>) {
            let mut this = this.project();
            if let Stage::Body(Some(permits), _) = this.stage {
                with_permits(permits, || this.running.set(None));
            }
        }
    }
}

impl<F, Fut, E, H, L: Claims> Steps<'_, F, Fut, E, H, L> {
    #[inline]
    pub(crate) fn new(body: F, hooks: H) -> Self {
        Self {
            running: None,
            stage: Stage::New,
            body: Some(body),
            hooks,
        }
    }
}

impl<'p, E, const N: usize> Stage<'p, E, [Weighted<'p>; N]> {
    /// Goes through the steps before the body. An error ends the attempt.
    #[inline]
    fn poll_hooks<T>(
        &mut self,
        hooks: &Hooks<
            impl Slot<'p, E>,
            impl Slot<'p, E>,
            [Weighted<'p>; N],
            impl ClassifySlot<T, E>,
        >,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Outcome<T, E>>> {
        let prepared = |answer: Result<_, E>| match answer {
            Ok(_) => Ok(Self::Prepared),
            Err(error) => Err(Outcome::aborted(error, hooks.classify.text())),
        };
        let admitted = |answer| match step::instead_of_body(answer) {
            None => Ok(Self::Admitted),
            Some(unwrapped) => Err(unwrapped.map_or_else(|it| it, |it| hooks.classify.outcome(it))),
        };
        loop {
            *self = match self {
                Self::New => match hooks.before.ask(step::before_attempt) {
                    None => Self::Prepared,
                    Some(Reply::Now(answer)) => prepared(answer)?,
                    Some(Reply::Later(future)) => Self::Preparing(future),
                },
                Self::Preparing(future) => prepared(ready!(future.as_mut().poll(cx)))?,
                Self::Prepared => match hooks.admit.ask(step::admit) {
                    None => Self::Admitted,
                    Some(Reply::Now(answer)) => admitted(answer)?,
                    Some(Reply::Later(future)) => Self::Admitting(future),
                },
                Self::Admitting(future) => admitted(ready!(future.as_mut().poll(cx)))?,
                Self::Admitted if N == 0 => Self::Body(None, step::body()),
                Self::Admitted => {
                    step::queue();
                    Self::Queued(step::acquire(hooks.claims))
                }
                Self::Queued(acquire) => {
                    let permits = ready!(Pin::new(acquire).poll(cx)).map_err(Outcome::library)?;
                    Self::Body(Some(permits), step::body())
                }
                Self::Body(_, start) => return Pin::new(start).poll(cx).map_err(Outcome::library),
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
    C: ClassifySlot<T, E>,
{
    type Output = Outcome<T, E>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        if let Err(outcome) = ready!(this.stage.poll_hooks(this.hooks, cx)) {
            return Poll::Ready(outcome);
        }
        let Stage::Body(permits, _) = this.stage else {
            return Poll::Pending;
        };
        let polled = with_permits(permits, || {
            if let Some(body) = this.body.take() {
                this.running.set(Some(body()));
            }
            let running = this.running.as_pin_mut();
            let polled = running.map_or(Poll::Pending, |body| body.poll(cx));
            polled.map(|result| this.hooks.classify.outcome(result))
        });
        this.hooks.classify.report_early(permits);
        let outcome = ready!(polled);
        step::release(permits.take(), &outcome);
        Poll::Ready(outcome)
    }
}
