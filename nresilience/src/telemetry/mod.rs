//! Telling listeners what happened. Nothing here decides anything.

#[cfg(feature = "metrics")]
pub(crate) mod gauges;
#[cfg(feature = "metrics")]
mod metrics;
#[cfg(feature = "tracing")]
mod plain;
mod redact;
#[cfg(feature = "tracing")]
pub(crate) mod tracing;

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::control::breaker::Transition;
use crate::policy::State;
use crate::sandbox::SandboxRef;
use crate::{Event, EventKind, Policy};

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
    policy.listener().is_some() || SandboxRef::current().is_listening()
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
    if let Some(listener) = policy.listener() {
        shielded(|| listener(&event));
    }
    #[cfg(feature = "tracing")]
    shielded(|| tracing::record(policy, &event));
    #[cfg(feature = "metrics")]
    if metrics::is_recorded() {
        shielded(|| metrics::record(policy, &event));
    }
}

/// The panic hook has already reported a listener's panic. The call goes on.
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
