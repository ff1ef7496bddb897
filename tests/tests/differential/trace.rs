//! The record of a run, made by the program itself and not by the library.

use std::ops::Index;
use std::time::Duration;

use nresilience::StopReason;

use crate::dependency::Reply;
use crate::scenario::{Call, Extra};

#[derive(Debug, Default)]
pub(crate) struct Trace {
    /// In the order in which they began.
    pub(crate) spans: Vec<Span>,
    /// Each time that a policy's breaker rejected a call, as its listener heard.
    pub(crate) rejections: Vec<(usize, Moment)>,
    /// A panic, a hang or a leak.
    pub(crate) breakdown: Option<&'static str>,
}

/// A time, and the order of what happened at that time.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) struct Moment {
    pub(crate) order: u32,
    pub(crate) time: Duration,
}

/// One run of a part of the program.
#[derive(Debug)]
pub(crate) struct Span {
    pub(crate) index: usize,
    pub(crate) parent: Option<usize>,
    pub(crate) children: Vec<usize>,
    pub(crate) request: usize,
    pub(crate) step: usize,
    pub(crate) part: Part,
    pub(crate) began: Moment,
    pub(crate) ended: Moment,
    pub(crate) outcome: Outcome,
    /// Why a call that failed stopped, even if its fallback then succeeded.
    pub(crate) reason: Option<StopReason>,
    /// Whether a dependency failed or throttled a message that was sent while this ran.
    pub(crate) met_failure: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Part {
    Request,
    Task {
        awaited: bool,
    },
    Call(Call),
    /// The body of one attempt, and when that attempt times out.
    Body {
        call: Call,
        expires: Duration,
    },
    /// A message, and the reply that it gets unless it is dropped.
    Send(Reply),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Outcome {
    Ok,
    NotFound,
    /// A transient error of a dependency.
    Failed,
    TimedOut,
    Throttled,
    /// A refusal or a rejection.
    Refused,
    /// Any other error of the library's.
    Stopped,
    Dropped,
}

impl Span {
    pub(crate) fn call(&self) -> Option<Call> {
        match self.part {
            Part::Call(call) => Some(call),
            _ => None,
        }
    }

    /// The call that it is a body of.
    pub(crate) fn body_of(&self) -> Option<Call> {
        match self.part {
            Part::Body { call, .. } => Some(call),
            _ => None,
        }
    }

    pub(crate) fn reply(&self) -> Option<Reply> {
        match self.part {
            Part::Send(reply) => Some(reply),
            _ => None,
        }
    }

    pub(crate) fn is_answered(&self) -> bool {
        matches!(self.outcome, Outcome::Ok | Outcome::NotFound)
    }

    pub(crate) fn is_transient(&self) -> bool {
        matches!(self.outcome, Outcome::Failed | Outcome::TimedOut)
    }

    pub(crate) fn has_fallback(&self) -> bool {
        (self.call()).is_some_and(|call| call.extra == Some(Extra::Fallback))
    }

    pub(crate) fn fell_back(&self) -> bool {
        self.outcome == Outcome::Ok && self.reason.is_some()
    }

    pub(crate) fn took(&self) -> Duration {
        self.ended.time - self.began.time
    }
}

impl Index<usize> for Trace {
    type Output = Span;

    fn index(&self, index: usize) -> &Span {
        &self.spans[index]
    }
}

impl Trace {
    /// In the order of the traffic.
    pub(crate) fn requests(&self) -> impl Iterator<Item = &Span> {
        self.spans.iter().filter(|span| span.parent.is_none())
    }

    /// The spans around `span`, from the innermost.
    pub(crate) fn around(&self, span: &Span) -> impl Iterator<Item = &Span> {
        let parent = |span: &Span| span.parent.map(|index| &self[index]);
        std::iter::successors(parent(span), move |span| parent(span))
    }

    pub(crate) fn children(&self, span: &Span) -> impl Iterator<Item = &Span> {
        span.children.iter().map(|&index| &self[index])
    }

    /// `span` and all the spans in it, each before its children.
    pub(crate) fn within<'t>(&'t self, span: &'t Span) -> impl Iterator<Item = &'t Span> {
        let mut stack = vec![span];
        std::iter::from_fn(move || {
            let span = stack.pop()?;
            stack.extend(span.children.iter().rev().map(|&index| &self[index]));
            Some(span)
        })
    }

    pub(crate) fn calls_under(&self, policy: usize) -> impl Iterator<Item = &Span> {
        (self.spans.iter()).filter(move |span| span.call().is_some_and(|c| c.policy == policy))
    }

    /// In the order in which they ended.
    pub(crate) fn bodies_under(&self, policy: usize) -> Vec<&Span> {
        let calls = self.calls_under(policy);
        let mut bodies: Vec<_> = calls.flat_map(|call| self.children(call)).collect();
        bodies.sort_by_key(|body| body.ended);
        bodies
    }

    pub(crate) fn rejections_by(&self, policy: usize) -> impl Iterator<Item = Moment> {
        (self.rejections.iter()).filter_map(move |&(by, at)| (by == policy).then_some(at))
    }
}
