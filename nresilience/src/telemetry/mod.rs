//! Telling listeners what happened. Nothing here decides anything.

#[cfg(feature = "metrics")]
pub(crate) mod gauges;
#[cfg(feature = "metrics")]
mod metrics;
#[cfg(feature = "tracing")]
mod plain;
mod redact;
pub(crate) mod spans;
mod status;
#[cfg(feature = "tracing")]
pub(crate) mod tracing;

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::control::breaker::Transition;
use crate::failure::Summary;
use crate::policy::{Plan, State};
use crate::sandbox::SandboxRef;
use crate::{Event, EventKind, Policy};

pub(crate) use status::Status;

/// Whether anyone may want to hear of a call that succeeded at once.
#[inline]
pub(crate) fn may_hear_success(policy: &Policy) -> bool {
    #[cfg(feature = "tracing")]
    if tracing::is_tracing() {
        return true;
    }
    #[cfg(feature = "metrics")]
    if metrics::is_recorded() {
        return true;
    }
    !policy.listeners.is_empty() || SandboxRef::current().is_listening()
}

/// No lock may be held here: a listener may read the policy's state.
pub(crate) fn emit(policy: &Policy, state: &State, kind: EventKind, error: Option<&dyn Display>) {
    emit_about(None, policy, state, kind, error);
}

/// As [`emit`], for an event that may be about a limiter.
pub(crate) fn emit_about(
    limiter: Option<&str>,
    policy: &Policy,
    state: &State,
    kind: EventKind,
    error: Option<&dyn Display>,
) {
    let redacted = error.map(redact::Redacted);
    let error = redacted.as_ref().map(|error| error as &dyn Display);
    let event = Event {
        policy: policy.name(),
        host: state.label.as_deref(),
        limiter,
        kind,
        error,
    };
    shielded(|| SandboxRef::current().tell(&event));
    for listener in policy.listeners.iter() {
        shielded(|| listener(&event));
    }
    #[cfg(feature = "tracing")]
    shielded(|| tracing::record(policy, &event));
    #[cfg(feature = "metrics")]
    if metrics::is_recorded() {
        shielded(|| metrics::record(policy, &event));
    }
}

/// Warns that a call has given up. `fallback` is whether one is about to run.
#[cfg_attr(
    not(feature = "tracing"),
    expect(unused_variables, reason = "only logs say it")
)]
pub(crate) fn warn_of_giving_up(
    plan: &Plan<'_>,
    summary: &Summary,
    fallback: bool,
    error: Option<&dyn Display>,
) {
    #[cfg(feature = "tracing")]
    shielded(|| tracing::gave_up(plan, summary, fallback, error.map(redact::Redacted)));
}

/// The panic hook has already reported a listener's panic. The call and the other listeners go on.
fn shielded(listener: impl FnOnce()) {
    drop(catch_unwind(AssertUnwindSafe(listener)));
}

impl From<Transition> for EventKind {
    fn from(transition: Transition) -> Self {
        match transition {
            Transition::Opened(duration) => Self::BreakerOpened { duration },
            Transition::HalfOpened => Self::BreakerHalfOpened {},
            Transition::Recovering(duration) => Self::BreakerRecovering { duration },
            Transition::Closed => Self::BreakerClosed {},
        }
    }
}
