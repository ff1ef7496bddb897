//! The one timer of a call.

use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;
use tokio::task::coop::{has_budget_remaining, unconstrained};
use tokio::time::{Sleep, sleep_until};

use crate::clock::Stopwatch;
use crate::lap::Lap;

pin_project! {
    /// It is armed only when the call has to wait, for whatever is due first.
    pub(super) struct Timer {
        set_for: Lap,
        #[pin]
        sleep: Option<Sleep>,
    }
}

impl Timer {
    #[inline]
    pub(super) const fn new() -> Self {
        Self {
            set_for: Lap::NEVER,
            sleep: None,
        }
    }

    #[inline]
    pub(super) fn poll_until(
        self: Pin<&mut Self>,
        watch: Stopwatch,
        lap: Lap,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        let mut this = self.project();
        if *this.set_for != lap {
            *this.set_for = lap;
            // Emptied first, so that the new one is moved into place only once.
            this.sleep.set(None);
            if let Some(instant) = watch.instant(lap) {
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
