//! The one timer of a call.

use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;
use tokio::task::coop::{has_budget_remaining, unconstrained};
use tokio::time::{Sleep, sleep_until};

use super::Stopwatch;
use crate::elapsed::Elapsed;

pin_project! {
    /// It is set only when the call has to wait, for whatever is due first.
    pub(crate) struct Timer {
        #[pin]
        sleep: Option<Sleep>,
    }
}

impl Timer {
    pub(crate) const UNSET: Self = Self { sleep: None };

    /// It is ready in time even if the task has used up its turn.
    #[inline(always)]
    pub(crate) fn poll_until(
        self: Pin<&mut Self>,
        watch: Stopwatch,
        until: Elapsed,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        let (mut sleep, instant) = (self.project().sleep, watch.instant(until));
        if (*sleep).as_ref().map(Sleep::deadline) != instant {
            // Emptied first, so that the new one is moved into place only once.
            sleep.set(None);
            if let Some(instant) = instant {
                sleep.set(Some(sleep_until(instant)));
            }
        }
        match sleep.as_pin_mut() {
            Some(sleep) if has_budget_remaining() => sleep.poll(cx),
            Some(sleep) => Pin::new(&mut unconstrained(sleep)).poll(cx),
            None => Poll::Pending,
        }
    }
}

/// Whether the runtime still lets this task's channels, sockets and timers be ready.
pub(crate) fn has_turn_left() -> bool {
    has_budget_remaining()
}
