//! Events as `tracing` records.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tracing::Level;
use tracing::level_filters::LevelFilter;

use super::plain::plain;
use super::redact::Redacted;
use crate::failure::Summary;
use crate::policy::Plan;
use crate::sync::lock;
use crate::timestamp::Timestamp;
use crate::{Event, EventKind, Policy, Safeguard, StopReason, time};

/// The least time between two warnings of one policy with one cause.
const QUIET: Duration = Duration::from_secs(30);

/// What a policy has warned of.
pub(crate) struct Warnings {
    nesting: AtomicBool,
    unclassified: AtomicBool,
    latest: Mutex<Vec<Warning>>,
}

/// The message of a warning, and its reason.
type Cause = (&'static str, &'static str);

struct Warning {
    cause: Cause,
    given: Timestamp,
    left_out: u64,
}

impl Warnings {
    /// A policy may be built for one call, and then remembers only through its namesake.
    fn of(policy: &Policy) -> &Self {
        let policy = policy.sharing_namesake().unwrap_or(policy);
        policy.shared().warnings.get_or_init(Self::new)
    }

    const fn new() -> Self {
        Self {
            nesting: AtomicBool::new(false),
            unclassified: AtomicBool::new(false),
            latest: Mutex::new(Vec::new()),
        }
    }

    /// If it is time for a warning of `cause`, how many were left out since the last.
    fn due(&self, cause: Cause) -> Option<u64> {
        let now = time::now();
        let fresh = Warning {
            cause,
            given: now,
            left_out: 0,
        };
        let mut latest = lock(&self.latest);
        let Some(last) = latest.iter_mut().find(|last| last.cause == cause) else {
            latest.push(fresh);
            return Some(0);
        };
        if now.since(last.given) < QUIET && !last.given.is_from_other_clock(now) {
            last.left_out += 1;
            return None;
        }
        Some(std::mem::replace(last, fresh).left_out)
    }
}

fn is_first(warned: &AtomicBool) -> bool {
    !warned.load(Ordering::Relaxed) && !warned.swap(true, Ordering::Relaxed)
}

#[inline]
pub(super) fn is_tracing() -> bool {
    Level::TRACE <= LevelFilter::current()
}

/// Those that are left out are not lost: each call that fails is logged at debug.
pub(super) fn gave_up(
    plan: &Plan<'_>,
    summary: &Summary,
    fallback: bool,
    error: Option<Redacted<'_>>,
) {
    const MESSAGE: &str = "call gave up";
    let (reason, safeguard) = (
        summary.reason.as_str(),
        summary.safeguard.map(Safeguard::as_str),
    );
    if let Some(left_out) = Warnings::of(plan.policy).due((MESSAGE, safeguard.unwrap_or(reason))) {
        tracing::warn!(
            target: "nresilience",
            policy = plan.policy.name(),
            host = plan.state().label.as_deref(),
            reason,
            safeguard,
            attempts = summary.attempt_count,
            fallback = fallback.then_some(true),
            left_out,
            error = error.map(|error| plain(&error)),
            "{MESSAGE}"
        );
    }
}

pub(super) fn record(policy: &Policy, event: &Event<'_>) {
    // The fields are evaluated only if somebody takes the record.
    macro_rules! log {
        ($level:ident, $message:expr $(, $($fields:tt)+)?) => {
            tracing::event!(
                target: "nresilience",
                Level::$level,
                policy = event.policy(),
                host = event.host(),
                $($($fields)+,)?
                error = event.error_text().map(plain),
                $message
            )
        };
    }
    macro_rules! log_verdict {
        ($level:ident, $message:expr, $attempt:ident, $verdict:ident, $time:ident) => {
            log!(
                $level,
                $message,
                $attempt,
                verdict = $verdict.kind().as_str(),
                self_imposed = $verdict.is_self_imposed(),
                ?$time
            )
        };
    }
    let warnings = std::cell::LazyCell::new(|| Warnings::of(policy));
    macro_rules! warn_seldom {
        ($cause:expr, $message:expr $(, $($fields:tt)+)?) => {
            match warnings.due(($message, $cause)) {
                Some(left_out) => log!(WARN, $message, $($($fields)+,)? left_out),
                None => log!(DEBUG, $message $(, $($fields)+)?),
            }
        };
    }

    match event.kind() {
        EventKind::Attempt {
            attempt,
            verdict,
            duration,
        } => {
            log_verdict!(TRACE, "attempt ended", attempt, verdict, duration);
            if verdict.is_unclassified() && is_first(&warnings.unclassified) {
                log!(
                    WARN,
                    "not retried, because nothing in this error says whether a retry can help; \
                     derive `Classify` for its type, name it in `register_error!`, or give the call `classify`",
                    attempt
                );
            }
        }
        EventKind::Retrying {
            attempt,
            verdict,
            delay,
        } => log_verdict!(DEBUG, "retrying", attempt, verdict, delay),
        EventKind::Rejected { reason, pause } => {
            let reason = reason.as_str();
            warn_seldom!(reason, "call rejected", reason, ?pause);
        }
        EventKind::Waiting { reason } => log!(DEBUG, "call waiting", reason = reason.as_str()),
        EventKind::BreakerOpened {
            duration: Duration::MAX,
        } => warn_seldom!("isolated", "breaker isolated"),
        EventKind::BreakerOpened { duration } => {
            warn_seldom!("opened", "breaker opened", ?duration);
        }
        EventKind::BreakerHalfOpened {} => log!(DEBUG, "breaker half open"),
        EventKind::BreakerRecovering { duration } => log!(DEBUG, "breaker recovering", ?duration),
        EventKind::BreakerClosed {} => log!(INFO, "breaker closed"),
        EventKind::HedgeStarted { attempt } => log!(DEBUG, "hedge started", attempt),
        EventKind::HedgeWon { attempt } => log!(DEBUG, "hedge won", attempt),
        EventKind::HedgeDiscarded { attempt } => log!(TRACE, "copy discarded", attempt),
        EventKind::HedgeSuppressed { gate } => {
            log!(TRACE, "hedge suppressed", gate = gate.as_str());
        }
        EventKind::NestedRetry { attempt } if is_first(&warnings.nesting) => log!(
            WARN,
            "not retried, because a call inside it did unrepeatable work, used up its retries \
             or was refused; set `retry_nested` to allow it",
            attempt
        ),
        EventKind::NestedRetry { attempt } => {
            log!(DEBUG, "not retried, because of a call inside it", attempt);
        }
        // The limiter has logged these, since it may have no policy.
        EventKind::LimiterFellBack { .. } | EventKind::LimiterRejoined { .. } => {}
        EventKind::Finished {
            reason,
            safeguard,
            attempt_count: attempts,
            duration,
        } => {
            let succeeded = reason == StopReason::Succeeded;
            let (reason, safeguard) = (reason.as_str(), safeguard.map(Safeguard::as_str));
            match succeeded {
                true => log!(TRACE, "call succeeded", attempts, ?duration),
                false => log!(DEBUG, "call failed", reason, safeguard, attempts, ?duration),
            }
        }
        EventKind::Dropped {
            attempt_count: attempts,
            duration,
        } => {
            log!(DEBUG, "call dropped", attempts, ?duration);
        }
    }
}
