//! The record of a run, made by the program itself and not by the library.

use std::ops::Index;
use std::time::Duration;

use nresilience::{Safeguard, StopReason, WaitReason};

use crate::dependency::Reply;
use crate::scenario::{Call, Extra, MOST_TARGETS};

#[derive(Debug, Default)]
pub(crate) struct Trace {
    /// In the order in which they began.
    pub(crate) spans: Vec<Span>,
    pub(crate) rejections: Vec<Rejection>,
    /// A panic, a hang or a leak.
    pub(crate) breakdown: Option<&'static str>,
}

/// A breaker did not admit a call, as its policy's listener heard.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rejection {
    pub(crate) call: Call,
    pub(crate) at: Moment,
    /// Whether the call then waited.
    pub(crate) waits: bool,
}

/// The breaker of a policy, or that of one target of the failovers under it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Circuit {
    pub(crate) policy: usize,
    pub(crate) target: Option<usize>,
}

impl Circuit {
    pub(crate) fn of_policy(policy: usize) -> Self {
        let target = None;
        Self { policy, target }
    }

    pub(crate) fn all_of(policy: usize) -> impl Iterator<Item = Self> {
        let targets = (0..MOST_TARGETS).map(Some).chain([None]);
        targets.map(move |target| Self { policy, target })
    }

    fn serves(self, call: Call) -> bool {
        call.policy == self.policy && call.fails_over() == self.target.is_some()
    }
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
    pub(crate) safeguard: Option<Safeguard>,
    /// Each wait that a call began, as its policy's listener heard.
    pub(crate) waits: Vec<(Moment, WaitReason)>,
    /// When a body reported progress, or gave an item.
    pub(crate) progress: Vec<Moment>,
    /// The items that the consumer of a stream received. They are numbered from 1.
    pub(crate) items: Vec<usize>,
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
    /// The body of one attempt, and when that attempt times out unless there is progress.
    Body {
        call: Call,
        expires: Duration,
        target: Option<usize>,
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

    /// The target that it is a body for.
    pub(crate) fn target(&self) -> Option<usize> {
        match self.part {
            Part::Body { target, .. } => target,
            _ => None,
        }
    }

    /// Whether it is a body that a retry would go on from.
    pub(crate) fn has_advanced(&self) -> bool {
        !self.progress.is_empty() && self.body_of().is_some_and(Call::resumes)
    }

    /// When a body showed how its dependency is: at its first progress, or else at its end.
    pub(crate) fn shown(&self) -> Moment {
        *self.progress.first().unwrap_or(&self.ended)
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

    pub(crate) fn calls(&self) -> impl Iterator<Item = (&Span, Call)> {
        (self.spans.iter()).filter_map(|span| Some((span, span.call()?)))
    }

    pub(crate) fn calls_under(&self, circuit: Circuit) -> impl Iterator<Item = &Span> {
        (self.calls()).filter_map(move |(span, call)| circuit.serves(call).then_some(span))
    }

    /// In the order of [`Span::shown`].
    pub(crate) fn bodies_under(&self, circuit: Circuit) -> Vec<&Span> {
        let bodies = (self.calls_under(circuit)).flat_map(|call| self.children(call));
        let mut bodies: Vec<_> = bodies.filter(|b| b.target() == circuit.target).collect();
        bodies.sort_by_key(|body| body.shown());
        bodies
    }

    pub(crate) fn rejections_by(&self, circuit: Circuit) -> impl Iterator<Item = &Rejection> {
        (self.rejections.iter()).filter(move |rejection| circuit.serves(rejection.call))
    }
}
