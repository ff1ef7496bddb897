//! What a call is told with each thing that happens.

use std::time::Duration;

use super::{Activity, Effect, Footprint, Wait};
use crate::control::breaker::Caller;
use crate::control::timeout::Source;
use crate::elapsed::Elapsed;
use crate::policy::Plan;
use crate::repeatable::Repeatable;
use crate::timestamp::Timestamp;
use crate::{Criticality, Error, EventKind};

pub(crate) struct Input<'a> {
    pub(crate) now: Elapsed,
    /// `now`, as the state that calls share counts time.
    pub(crate) timestamp: Timestamp,
    pub(crate) plan: &'a Plan<'a>,
    pub(crate) body: BodyKind,
    /// When the grace ends: never, unless the process is draining.
    pub(crate) grace: Timestamp,
    pub(crate) around: &'a dyn Surroundings,
}

/// What a body allows, whatever the settings say.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum BodyKind {
    /// Anything.
    Plain,
    /// It has a `&mut` argument, so its attempts run one at a time.
    Exclusive,
    /// It blocks its thread, so it can be neither hedged nor cut.
    Blocking,
    /// It uses up its input, so it starts once.
    Consuming,
    /// Its call makes one attempt.
    OneAttempt,
    /// It is one request that reads or has a key, so a slow one can run on beside a copy.
    Request,
    /// It is any other request, which the server would carry out twice if it were cut and repeated.
    Write,
    /// A `Request` under a key that an enclosing retry would replace.
    Keyed,
    /// It opens a stream and hands out its items, so it ends the call once it has given one.
    Stream,
    /// A `Stream` that can be reopened after its last checkpoint.
    Resumable,
}

/// The program around a call.
pub(crate) trait Surroundings {
    /// A number in `[0, 1)`.
    fn random(&self) -> f64;
    fn criticality(&self) -> Criticality;
    fn inherited(&self) -> Inherited;
    /// The call, as the breaker with this id sees it.
    fn caller(&self, breaker: usize) -> Caller;
    /// Begins `activity` in the enclosing attempts, unless a rival of one of them excludes it.
    fn claim(&self, activity: Activity) -> bool;
    /// Ends an activity that was claimed, and adds `footprint` to the enclosing attempts.
    fn report(&self, ended: Option<Activity>, footprint: Footprint);
    /// Tells the enclosing attempts of a wait.
    fn note(&self, wait: Wait);
    /// What the tasks that the call's attempts spawned have done so far.
    fn spawned(&self) -> Footprint;
    fn emit(&self, kind: EventKind, about: About<'_>);
}

/// The deadline of a scope around a call, and the end and allowance of the nearest attempt.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Inherited {
    pub(crate) scope: Timestamp,
    /// Whether the scope is the end of an attempt in another process, which called this one.
    pub(crate) scope_is_callers: bool,
    pub(crate) attempt: Timestamp,
    pub(crate) allowance: Elapsed,
}

/// The error that an event is about.
#[derive(Clone, Copy, Debug)]
pub(crate) enum About<'a> {
    Nothing,
    Library(&'a Error),
    /// The caller's own, from the attempt that has just ended.
    Latest,
    /// The caller's own, from the result that the driver keeps.
    Kept,
}

impl BodyKind {
    /// Whether it is given away when it starts, so that no attempt can follow that one.
    pub(crate) fn starts_once(self) -> bool {
        matches!(self, Self::Consuming | Self::OneAttempt)
    }

    /// Whether a slow one may be hedged, or cut by a ceiling.
    pub(super) fn can_be_overtaken(self) -> bool {
        self != Self::Blocking && !self.is_stream()
    }

    #[inline(always)]
    pub(crate) fn is_stream(self) -> bool {
        matches!(self, Self::Stream | Self::Resumable)
    }

    /// What such a body, once it has run, means to the calls around its own.
    pub(super) fn effect(self, plan: &Plan<'_>) -> Effect {
        match plan.repeatable() {
            Repeatable::Always if self != Self::Keyed => Effect::Repeatable,
            _ => Effect::Once,
        }
    }
}

impl Input<'_> {
    pub(super) fn emit(&self, kind: EventKind) {
        self.around.emit(kind, About::Nothing);
    }

    pub(super) fn is_draining(&self) -> bool {
        self.grace != Timestamp::NEVER
    }

    /// `timestamp`, as the call counts time.
    pub(super) fn elapsed(&self, timestamp: Timestamp) -> Elapsed {
        let (ahead, behind) = (
            timestamp.since(self.timestamp),
            self.timestamp.since(timestamp),
        );
        Elapsed::at(self.now.plus(ahead).since(Elapsed::at(behind)))
    }

    /// The nearest deadline from outside the policy that the call obeys.
    pub(super) fn imposed_deadline(&self) -> (Elapsed, Source) {
        let mut nearest = (self.grace, Source::Drain);
        if self.plan.settings().ambient_deadline {
            let Inherited { scope, attempt, .. } = self.around.inherited();
            nearest = nearest.min((scope, Source::Scope).min((attempt, Source::EnclosingAttempt)));
        }
        (self.elapsed(nearest.0), nearest.1)
    }

    /// The `max_runtime_lag`, for a call that has a runtime to be woken by.
    pub(super) fn watched_lag(&self) -> Option<Duration> {
        (self.plan.max_runtime_lag()).filter(|_| self.body != BodyKind::Blocking)
    }

    /// What each attempt claims from the calls around this one.
    pub(super) fn activity(&self) -> Option<Activity> {
        self.body.effect(self.plan).activity()
    }

    /// How many attempts there may be, once a body has started.
    pub(super) fn most_bodies(&self) -> u32 {
        match self.body.starts_once() {
            true => 1,
            false => self.plan.attempts(),
        }
    }
}
