//! The body of one attempt of a stream.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_core::Stream;
use pin_project_lite::pin_project;

use super::checkpoint::Checkpoints;
use super::handover::{Handover, Message};
use crate::Error;
use crate::Verdict;
use crate::attempt::{self, Outcome, nesting, progress};
use crate::drive::absence::Absence;
use crate::elapsed::Elapsed;
use crate::error::Cause;
use crate::machine::Wait;
use crate::time::{self, Stopwatch, Timer};
use crate::timestamp::Timestamp;

/// How a stream ended without an error of its own.
pub enum End {
    /// It has no more items.
    Complete,
    /// It ran into `idle_timeout`.
    Stalled(Error),
}

impl End {
    /// The outcome of an attempt. `classify` is asked only about an error.
    pub fn outcome<T, E>(
        result: Result<Self, E>,
        classify: impl FnOnce(Result<T, E>) -> Outcome<T, E>,
    ) -> Outcome<Self, E> {
        match result {
            Ok(Self::Stalled(error)) => Outcome::library(error),
            Ok(end) => Outcome::new(Ok(end), |_| None, |_| Verdict::OK, None),
            Err(error) => {
                let failed = classify(Err(error));
                Outcome {
                    verdict: failed.verdict,
                    result: failed.result.map(|_| Self::Complete),
                    text: failed.text,
                    status: None,
                }
            }
        }
    }
}

pin_project! {
    /// Opens a stream, and hands over its items one at a time until it ends or fails.
    pub struct Reader<Fut, S, T, K> {
        #[pin]
        source: Source<Fut, S>,
        #[pin]
        idle: Idle,
        handover: Handover<T>,
        checkpoints: K,
        stage: Stage,
    }
}

pin_project! {
    #[project = SourceProjection]
    enum Source<Fut, S> {
        Opening { #[pin] future: Fut },
        Open { #[pin] stream: S },
        Closed,
    }
}

#[derive(Clone, Copy, Eq, PartialEq)]
enum Stage {
    /// The consumer has not asked for an item since the stream was opened.
    Unasked,
    Asked,
    Delivered,
}

impl<Fut, S, T, K> Reader<Fut, S, T, K> {
    pub(crate) fn new(future: Fut, handover: Handover<T>, checkpoints: K) -> Self {
        Self {
            source: Source::Opening { future },
            idle: Idle {
                timer: Timer::UNSET,
                since: None,
                away: Duration::ZERO,
                had_late_turn: false,
            },
            handover,
            checkpoints,
            stage: Stage::Unasked,
        }
    }
}

impl<Fut, S, T, E, K> Future for Reader<Fut, S, T, K>
where
    Fut: Future<Output = Result<S, E>>,
    S: Stream<Item = Result<T, E>>,
    K: Checkpoints<T>,
{
    type Output = Result<End, E>;

    /// It suspends after each message, so that the driver hears of the progress too.
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        if this.handover.is_full() {
            return Poll::Pending;
        }
        let stream = match this.source.as_mut().project() {
            SourceProjection::Opening { future } => {
                let stream = ready!(future.poll(cx))?;
                this.source.set(Source::Open { stream });
                progress::opened();
                // A consumer that is slow to ask does not make the dependency slow.
                nesting::note_innermost(Wait::Begins(time::now()));
                this.handover.put(Message::Opened);
                return Poll::Pending;
            }
            // A stream that is always ready would never let the call's timer fire.
            SourceProjection::Open { stream } if !is_past_deadline() => stream,
            _ => return Poll::Pending,
        };
        if *this.stage == Stage::Unasked {
            nesting::note_innermost(Wait::Ends(time::now()));
            *this.stage = Stage::Asked;
        }
        let end = match stream.poll_next(cx) {
            Poll::Ready(Some(Ok(item))) => {
                if this.checkpoints.pass(&item) {
                    progress::checkpoint();
                } else if *this.stage != Stage::Delivered {
                    progress::delivered();
                }
                *this.stage = Stage::Delivered;
                this.idle.reset();
                this.handover.put(Message::Item(item));
                return Poll::Pending;
            }
            Poll::Ready(Some(Err(error))) => Err(error),
            Poll::Ready(None) => Ok(End::Complete),
            Poll::Pending => match this.handover.idle_timeout() {
                Some(timeout) => Ok(End::Stalled(ready!(this.idle.poll(timeout, cx)))),
                None => return Poll::Pending,
            },
        };
        // Before the attempt's permits go back.
        this.source.set(Source::Closed);
        Poll::Ready(end)
    }
}

fn is_past_deadline() -> bool {
    let deadline = attempt::call_deadline();
    deadline != Timestamp::NEVER && deadline <= time::now()
}

pin_project! {
    /// The wait for one item, which begins when the consumer asks for it.
    struct Idle {
        #[pin]
        timer: Timer,
        since: Option<Stopwatch>,
        // How much of it the consumer has spent elsewhere.
        away: Duration,
        had_late_turn: bool,
    }
}

impl Idle {
    fn reset(self: Pin<&mut Self>) {
        let this = self.project();
        (*this.since, *this.away, *this.had_late_turn) = (None, Duration::ZERO, false);
    }

    fn poll(self: Pin<&mut Self>, timeout: Duration, cx: &mut Context<'_>) -> Poll<Error> {
        let this = self.project();
        let since = *this.since.get_or_insert_with(Stopwatch::start);
        if let Some(absence) = Absence::current() {
            *this.away += absence.after(since.timestamp(Elapsed::START));
        }
        ready!(
            this.timer
                .poll_until(since, Elapsed::at(timeout).plus(*this.away), cx)
        );
        // There may be an item that the runtime did not let the task read.
        if !time::has_turn_left() && !std::mem::replace(this.had_late_turn, true) {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        Poll::Ready(Error::new(Cause::IdleTimeout(timeout)))
    }
}
