//! A server's handler, which is to the calls inside it what an enclosing attempt is.
//!
//! The attempt that it stands for is its caller's, in another process. So it has no bounds,
//! no rivals and no progress, and all that it does is to collect a [`Footprint`].

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::context::{self, Ambient, Entry, Frame};
use super::scope::Scope;
use super::shared_footprint::{Point, SharedFootprint};
use crate::control::breaker::Ticket;
use crate::control::timeout::CallTime;
use crate::machine::{Effect, Footprint, Retries, RunningAttempt};
use crate::sandbox::FaultRule;
use crate::time::Stopwatch;
use crate::{Safeguard, Verdict};

const ATTEMPT: RunningAttempt = RunningAttempt::first(CallTime::UNBOUNDED, Ticket::SPENT);

/// The handling of one request.
#[derive(Debug)]
pub(crate) struct Handler {
    scope: Scope,
    footprint: Arc<SharedFootprint>,
}

impl Handler {
    pub(crate) fn new() -> Self {
        let footprint = SharedFootprint::starting_with(&ATTEMPT);
        let frame = Frame {
            watch: Stopwatch::STOPPED,
            attempt: ATTEMPT,
            time: CallTime::UNBOUNDED,
            previous: None,
            number: Frame::HANDLER,
            target: 0,
            waiter: 0,
            probe_of: 0,
            key: None,
            faults: FaultRule::NONE,
            has_fallback: false,
            ambient_deadline: false,
            #[cfg(feature = "tonic")]
            is_stream: false,
            timed_out: false,
        };
        let scope = Scope::inside(Entry {
            frame,
            shared: Some(footprint.clone()),
            point: Point::LATEST,
        });
        Self { scope, footprint }
    }

    /// Runs `future` as the handler, and gives its output and this. The deadline of the scope
    /// around it is taken for the end of the caller's attempt.
    pub(crate) fn around<F: Future>(self, future: F) -> Handling<F> {
        let handler = Some(self);
        Handling { future, handler }
    }

    /// Runs `work` as a part of the handler.
    pub(crate) fn run<R>(&self, work: impl FnOnce() -> R) -> R {
        self.scope.run(|| {
            // The scope puts it back.
            context::with(|context| {
                context.ambient.set(Ambient {
                    deadline_is_callers: true,
                    ..context.ambient.get()
                });
            });
            work()
        })
    }

    /// As [`run`](Self::run), for work that may give a message of a stream. A retry could go
    /// on from that message, so the retries that were spent before it no longer count.
    #[cfg_attr(
        not(feature = "tower"),
        expect(dead_code, reason = "only gRPC streams")
    )]
    pub(crate) fn run_stream<R>(
        &self,
        work: impl FnOnce() -> R,
        is_message: impl FnOnce(&R) -> bool,
    ) -> R {
        let mut before = Retries::Left;
        (self.footprint).change(ATTEMPT.id, |held| {
            before = std::mem::replace(&mut held.retries, Retries::Left);
        });
        let result = self.run(work);
        if !is_message(&result) {
            let before = Footprint::of(Effect::None, before);
            (self.footprint).change(ATTEMPT.id, |held| *held = held.merge(before));
        }
        result
    }

    /// Why the caller must not retry, if the handler fails now: `NestedWork` or `NestedRetries`.
    pub(crate) fn safeguard(&self) -> Option<Safeguard> {
        (self.footprint.of_all()).safeguard(Verdict::TRANSIENT, false)
    }
}

pin_project! {
    /// The future of [`Handler::around`].
    #[derive(Debug)]
    #[must_use = "futures do nothing unless awaited"]
    pub(crate) struct Handling<F> {
        #[pin]
        future: F,
        handler: Option<Handler>,
    }
}

impl<F: Future> Future for Handling<F> {
    type Output = (F::Output, Handler);

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let Some(handler) = this.handler else {
            return Poll::Pending;
        };
        let output = ready!(handler.run(|| this.future.poll(cx)));
        (this.handler.take()).map_or(Poll::Pending, |handler| Poll::Ready((output, handler)))
    }
}
