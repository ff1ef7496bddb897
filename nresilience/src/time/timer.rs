//! The one timer of a call.

use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;
use tokio::task::coop::{has_budget_remaining, unconstrained};
use tokio::time::{Sleep, sleep_until};

use super::Stopwatch;
use crate::elapsed::Elapsed;

pin_project! {
    /// It is armed only when the call has to wait, for whatever is due first.
    pub(crate) struct Timer {
        set_for: Elapsed,
        #[pin]
        sleep: Option<Sleep>,
    }
}

impl Timer {
    #[inline]
    pub(crate) const fn new() -> Self {
        Self {
            set_for: Elapsed::NEVER,
            sleep: None,
        }
    }

    #[inline]
    pub(crate) fn poll_until(
        self: Pin<&mut Self>,
        watch: Stopwatch,
        until: Elapsed,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        let mut this = self.project();
        if *this.set_for != until {
            *this.set_for = until;
            // Emptied first, so that the new one is moved into place only once.
            this.sleep.set(None);
            if let Some(instant) = watch.instant(until) {
                this.sleep.set(Some(sleep_until(instant)));
            }
        }
        match this.sleep.as_pin_mut() {
            Some(sleep) if has_budget_remaining() => sleep.poll(cx),
            // A body that uses up the task's budget at every poll must still time out.
            Some(sleep) => Pin::new(&mut unconstrained(sleep)).poll(cx),
            None => Poll::Pending,
        }
    }
}
