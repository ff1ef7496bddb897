//! The one timer of a call.

use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;
use tokio::task::coop::{has_budget_remaining, unconstrained};
use tokio::time::{Sleep, sleep_until};

use crate::clock;
use crate::moment::Moment;

pin_project! {
    /// It is armed only when the call has to wait, for whatever is due first.
    pub(super) struct Timer {
        set_for: Moment,
        #[pin]
        sleep: Option<Sleep>,
    }
}

impl Timer {
    #[inline]
    pub(super) const fn new() -> Self {
        Self {
            set_for: Moment::NEVER,
            sleep: None,
        }
    }

    #[inline]
    pub(super) fn poll_until(
        self: Pin<&mut Self>,
        moment: Moment,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        let mut this = self.project();
        if *this.set_for != moment {
            *this.set_for = moment;
            // Emptied first, so that the new one is moved into place only once.
            this.sleep.set(None);
            if moment != Moment::NEVER {
                this.sleep.set(Some(sleep_until(clock::instant(moment))));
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
