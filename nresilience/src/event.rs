//! What a policy tells its listeners.

use std::fmt;
use std::time::Duration;

use crate::failure::Summary;
use crate::{AttemptRecord, Safeguard, StopReason, Verdict};

/// Something that happened in a call. It borrows, and costs no allocation.
///
/// A listener runs inside the call, so it should be quick. It may read the
/// policy's state, and if it panics the call and the other listeners go on.
///
/// ```
/// use nresilience::{Event, EventKind, Policy};
///
/// fn log_retries(event: &Event<'_>) {
///     if let EventKind::Retrying { attempt, delay, .. } = event.kind() {
///         println!("{}: attempt {attempt} failed, next in {delay:?}", event.policy());
///     }
/// }
///
/// static SEARCH: Policy = Policy::http().name("search").on_event(log_retries).build();
/// ```
#[derive(Clone, Copy)]
pub struct Event<'a> {
    pub(crate) policy: &'a str,
    pub(crate) host: Option<&'a str>,
    pub(crate) limiter: Option<&'a str>,
    pub(crate) kind: EventKind,
    pub(crate) error: Option<&'a dyn fmt::Display>,
}

impl<'a> Event<'a> {
    /// The name of the policy.
    pub fn policy(&self) -> &'a str {
        self.policy
    }

    /// The host and port, for a policy that keeps state for each host. The value
    /// of a `key` is never kept, so it is never shown.
    pub fn host(&self) -> Option<&'a str> {
        self.host
    }

    /// The name of the limiter that the event is about, if it is about one.
    pub fn limiter(&self) -> Option<&'a str> {
        self.limiter
    }

    /// What happened.
    pub fn kind(&self) -> EventKind {
        self.kind
    }

    /// The text of the error that the event is about, where there is one.
    /// For a failed response of the HTTP client or the gRPC layer, it is the status.
    /// A URL in it is cut down to its scheme, host and port.
    pub fn error_text(&self) -> Option<&'a dyn fmt::Display> {
        self.error
    }
}

impl fmt::Debug for Event<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Event")
            .field("policy", &self.policy)
            .field("host", &self.host)
            .field("limiter", &self.limiter)
            .field("kind", &self.kind)
            .field("error", &self.error.map(ToString::to_string))
            .finish()
    }
}

/// The kinds of [`Event`]. Each call that has been polled gives exactly one of
/// [`Finished`](Self::Finished) and [`Dropped`](Self::Dropped), as its last.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum EventKind {
    /// An attempt ended.
    #[non_exhaustive]
    Attempt {
        /// Its number, from 1.
        attempt: u32,
        /// Its verdict.
        verdict: Verdict,
        /// As [`AttemptRecord::duration`](crate::AttemptRecord::duration).
        duration: Duration,
    },
    /// The call is about to wait and try again.
    #[non_exhaustive]
    Retrying {
        /// The number of the latest attempt.
        attempt: u32,
        /// The verdict that is retried.
        verdict: Verdict,
        /// The wait.
        delay: Duration,
    },
    /// The call is rejected, and is about to pause before it says so.
    #[non_exhaustive]
    Rejected {
        /// `DependencyUnavailable`, `BudgetExhausted`, or `DeadlineExceeded`
        /// for a refusal whose delay does not fit the deadline.
        reason: StopReason,
        /// The pause: 100 ms, or the time left if that is less.
        pause: Duration,
    },
    /// The call would have been rejected, and is about to [wait](crate::OnRejection::Wait) instead.
    #[non_exhaustive]
    Waiting {
        /// What it waits for.
        reason: WaitReason,
    },
    /// The breaker opened.
    #[non_exhaustive]
    BreakerOpened {
        /// The length of the break. [`Duration::MAX`] when it was isolated.
        duration: Duration,
    },
    /// The break is over, and the breaker let the first probe through.
    #[non_exhaustive]
    BreakerHalfOpened {},
    /// The probes succeeded, and the breaker admits a growing share of calls.
    #[non_exhaustive]
    BreakerRecovering {
        /// The time until it admits all.
        duration: Duration,
    },
    /// The breaker closed.
    #[non_exhaustive]
    BreakerClosed {},
    /// A hedge started beside a slow attempt.
    #[non_exhaustive]
    HedgeStarted {
        /// The number of the hedge.
        attempt: u32,
    },
    /// A hedge succeeded first.
    #[non_exhaustive]
    HedgeWon {
        /// The number of the hedge.
        attempt: u32,
    },
    /// A copy was dropped because another succeeded, or reached work that must not happen twice.
    #[non_exhaustive]
    HedgeDiscarded {
        /// The number of the copy that lost.
        attempt: u32,
    },
    /// A hedge was due and did not start.
    #[non_exhaustive]
    HedgeSuppressed {
        /// What stopped it.
        gate: HedgeGate,
    },
    /// A failure is not retried because of a call inside the attempt: it did work that
    /// must not happen twice, used up its retries, or was itself refused.
    /// [`retry_nested`](crate::PolicyBuilder::retry_nested) allows the retry.
    #[non_exhaustive]
    NestedRetry {
        /// The number of the attempt that is not retried.
        attempt: u32,
    },
    /// A [limiter](Event::limiter) that a fleet shares lost its store, and now grants only this
    /// process's share. The call that first notices reports it, with the store's error.
    #[non_exhaustive]
    LimiterFellBack {},
    /// A limiter that had fallen back is using its store again.
    #[non_exhaustive]
    LimiterRejoined {},
    /// The call gave its result.
    #[non_exhaustive]
    Finished {
        /// Why it made no further attempt.
        reason: StopReason,
        /// What forbade a retry that the policy would have allowed.
        safeguard: Option<Safeguard>,
        /// How many attempts started.
        attempt_count: u32,
        /// The time from its first poll.
        duration: Duration,
    },
    /// The call was dropped, or panicked, before it gave a result.
    #[non_exhaustive]
    Dropped {
        /// How many attempts started.
        attempt_count: u32,
        /// The time from its first poll.
        duration: Duration,
    },
}

impl AttemptRecord {
    pub(crate) fn event(self) -> EventKind {
        EventKind::Attempt {
            attempt: self.number,
            verdict: self.verdict,
            duration: self.duration,
        }
    }
}

impl Summary {
    pub(crate) fn event(&self, duration: Duration) -> EventKind {
        EventKind::Finished {
            reason: self.reason,
            safeguard: self.safeguard,
            attempt_count: self.attempt_count,
            duration,
        }
    }
}

/// What a call [waits](crate::OnRejection::Wait) for.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum WaitReason {
    /// The breaker is not closed.
    Breaker,
    /// The retry budget has no token.
    Budget,
    /// This process refused the attempt, or rejected a call inside it.
    Refusal,
}

impl WaitReason {
    pub(crate) const fn as_str(self) -> &'static str {
        match self {
            Self::Breaker => "breaker",
            Self::Budget => "budget",
            Self::Refusal => "refusal",
        }
    }
}

/// The name of the variant in `snake_case`.
impl fmt::Display for WaitReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// What stopped a hedge that was due.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum HedgeGate {
    /// The function has a `&mut` argument, so its attempts run one at a time.
    ExclusiveArgument,
    /// The attempt is doing work that must not happen twice, or holds a call
    /// that is already retrying.
    NotRepeatable,
    /// The process is draining.
    Draining,
    /// The breaker is not closed, or is at least halfway to opening.
    Breaker,
    /// Hedges have stopped winning, so only a share of them start.
    NotWinning,
    /// The retry budget has no token.
    Budget,
    /// The runtime has been later in waking calls than `max_runtime_lag` allows.
    Saturated,
}

impl HedgeGate {
    pub(crate) const fn as_str(self) -> &'static str {
        match self {
            Self::ExclusiveArgument => "exclusive_argument",
            Self::NotRepeatable => "not_repeatable",
            Self::Draining => "draining",
            Self::Breaker => "breaker",
            Self::NotWinning => "not_winning",
            Self::Budget => "budget",
            Self::Saturated => "saturated",
        }
    }
}

/// The name of the variant in `snake_case`.
impl fmt::Display for HedgeGate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
