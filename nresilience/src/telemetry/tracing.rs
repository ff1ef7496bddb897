//! Events as `tracing` records.

use std::sync::atomic::Ordering;

use tracing::field::display;
use tracing::level_filters::LevelFilter;
use tracing::{Level, debug, trace, warn};

use crate::{Event, EventKind, Policy};

#[inline]
pub(super) fn hears_success() -> bool {
    Level::TRACE <= LevelFilter::current() && tracing::enabled!(target: "nresilience", Level::TRACE)
}

pub(super) fn record(source: &Policy, event: &Event<'_>) {
    let (policy, error) = (event.policy(), event.error().map(display));
    match event.kind() {
        EventKind::Retrying {
            attempt,
            verdict,
            delay,
        } => {
            debug!(target: "nresilience", policy, attempt, %verdict, ?delay, error, "retrying");
        }
        EventKind::NestedRetry { attempt }
            if !source
                .shared()
                .live
                .warned_of_nesting
                .swap(true, Ordering::Relaxed) =>
        {
            warn!(
                target: "nresilience",
                policy,
                attempt,
                error,
                "not retried, because a call inside it had already retried, been rejected or \
                 declined to repeat its work; set `retry_nested` to allow it"
            );
        }
        kind => trace!(target: "nresilience", policy, ?kind, error),
    }
}
