//! Writes the trace as a program runs.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use nresilience::{EventKind, Failure, StopReason, WaitReason};
use tokio::time::Instant;

use crate::trace::{Moment, Outcome, Part, Rejection, Span, Trace};

pub(super) struct Recorder {
    pub(super) began: Instant,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    trace: Trace,
    order: u32,
    /// The span of the innermost call that is being polled.
    polled: Option<usize>,
    /// How often each request has run each `Send`.
    sent: BTreeMap<(usize, usize), u32>,
}

/// Where in a run some code is.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) request: usize,
    pub(super) span: Option<usize>,
}

/// A span that ends when this is dropped.
pub(super) struct OpenSpan<'r> {
    recorder: &'r Recorder,
    pub(super) inside: Place,
    pub(super) outcome: Outcome,
}

impl Recorder {
    pub(super) fn new() -> Self {
        Self {
            began: Instant::now(),
            state: Mutex::default(),
        }
    }

    pub(super) fn now(&self) -> Duration {
        self.began.elapsed()
    }

    fn next_moment(&self) -> (MutexGuard<'_, State>, Moment) {
        let mut state = self.state.lock().unwrap();
        state.order += 1;
        let (order, time) = (state.order, self.now());
        (state, Moment { order, time })
    }

    pub(super) fn open(&self, place: Place, step: usize, part: Part) -> OpenSpan<'_> {
        let (mut state, began) = self.next_moment();
        let spans = &mut state.trace.spans;
        let index = spans.len();
        spans.push(Span {
            index,
            parent: place.span,
            children: Vec::new(),
            request: place.request,
            step,
            part,
            began,
            ended: began,
            outcome: Outcome::Dropped,
            reason: None,
            safeguard: None,
            waits: Vec::new(),
            progress: Vec::new(),
            items: Vec::new(),
            met_failure: false,
        });
        if let Some(parent) = place.span {
            spans[parent].children.push(index);
        }
        let mut failing = matches!(part, Part::Send(reply) if !reply.is_answer()).then_some(index);
        while let Some(span) = failing.map(|index| &mut spans[index]) {
            let still_running = span.ended == span.began;
            span.met_failure |= still_running;
            failing = span.parent;
        }
        OpenSpan {
            recorder: self,
            inside: Place {
                span: Some(index),
                ..place
            },
            outcome: Outcome::Dropped,
        }
    }

    /// Counts a message, and gives how often it was sent before.
    pub(super) fn count_message(&self, request: usize, step: usize) -> u32 {
        let mut state = self.state.lock().unwrap();
        let count = state.sent.entry((request, step)).or_default();
        *count += 1;
        *count - 1
    }

    fn change(&self, inside: Place, change: impl FnOnce(&mut Span, Moment)) {
        let (mut state, now) = self.next_moment();
        change(&mut state.trace.spans[inside.span.unwrap()], now);
    }

    pub(super) fn call_failed<E>(&self, inside: Place, failure: &Failure<E>) {
        self.change(inside, |call, _| {
            (call.reason, call.safeguard) = (Some(failure.reason()), failure.safeguard());
        });
    }

    pub(super) fn progressed(&self, inside: Place) {
        self.change(inside, |body, now| body.progress.push(now));
    }

    pub(super) fn received(&self, inside: Place, item: usize) {
        self.change(inside, |call, _| call.items.push(item));
    }

    /// Runs a call so that the events which it emits are put down to its span.
    pub(super) async fn attribute_events<T>(
        &self,
        inside: Place,
        call: impl Future<Output = T>,
    ) -> T {
        let mut call = pin!(call);
        let set = |span| std::mem::replace(&mut self.state.lock().unwrap().polled, span);
        poll_fn(|cx| {
            let enclosing = set(inside.span);
            let polled = call.as_mut().poll(cx);
            set(enclosing);
            polled
        })
        .await
    }

    pub(super) fn hear(&self, event: EventKind) {
        let wait = match event {
            EventKind::Rejected {
                reason: StopReason::DependencyUnavailable,
                ..
            } => None,
            EventKind::Waiting { reason, .. } => Some(reason),
            _ => return,
        };
        let (mut state, at) = self.next_moment();
        let polled = state.polled.expect("only a poll leads to these events");
        let span = &mut state.trace.spans[polled];
        span.waits.extend(wait.map(|reason| (at, reason)));
        let (call, waits) = (span.call().unwrap(), wait.is_some());
        if wait.is_none_or(|reason| reason == WaitReason::Breaker) {
            state.trace.rejections.push(Rejection { call, at, waits });
        }
    }

    pub(super) fn broke_down(&self, how: &'static str) {
        self.state
            .lock()
            .unwrap()
            .trace
            .breakdown
            .get_or_insert(how);
    }

    pub(super) fn take(&self) -> Trace {
        std::mem::take(&mut self.state.lock().unwrap().trace)
    }
}

impl OpenSpan<'_> {
    pub(super) fn end(mut self, outcome: Outcome) {
        self.outcome = outcome;
    }
}

impl Drop for OpenSpan<'_> {
    fn drop(&mut self) {
        let (mut state, now) = self.recorder.next_moment();
        let span = &mut state.trace.spans[self.inside.span.unwrap()];
        (span.ended, span.outcome) = (now, self.outcome);
    }
}
