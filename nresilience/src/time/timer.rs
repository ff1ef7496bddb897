//! The one timer of a call.

use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;
use tokio::task::coop::{has_budget_remaining, unconstrained};
use tokio::time::{Sleep, sleep_until};

use super::{Stopwatch, blocking};
use crate::elapsed::Elapsed;

pin_project! {
    /// It is set only when the call has to wait, for whatever is due first.
    #[project = Projection]
    pub(crate) enum Timer {
        Unset,
        Task { #[pin] sleep: Sleep },
        Thread { until: Elapsed, sleep: super::Sleep },
    }
}

impl Timer {
    /// It is ready in time even if the task has used up its turn.
    #[inline]
    pub(crate) fn poll_until(
        mut self: Pin<&mut Self>,
        watch: Stopwatch,
        until: Elapsed,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        let Some(instant) = watch.instant(until) else {
            self.set(Self::Unset);
            return Poll::Pending;
        };
        if blocking::is_blocking(cx) {
            return self.poll_on_thread(watch, until, cx);
        }
        if !matches!(&*self, Self::Task { sleep } if sleep.deadline() == instant) {
            // Emptied first, so that the new one is moved into place only once.
            self.set(Self::Unset);
            self.set(Self::Task {
                sleep: sleep_until(instant),
            });
        }
        match self.project() {
            Projection::Task { sleep } if has_budget_remaining() => sleep.poll(cx),
            Projection::Task { sleep } => Pin::new(&mut unconstrained(sleep)).poll(cx),
            _ => Poll::Pending,
        }
    }

    #[cold]
    fn poll_on_thread(
        mut self: Pin<&mut Self>,
        watch: Stopwatch,
        until: Elapsed,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        if !matches!(*self, Self::Thread { until: set, .. } if set == until) {
            let sleep = super::sleep_until(watch.timestamp(until));
            self.set(Self::Thread { until, sleep });
        }
        match self.project() {
            Projection::Thread { sleep, .. } => Pin::new(sleep).poll(cx),
            _ => Poll::Pending,
        }
    }
}

/// Whether the runtime still lets this task's channels, sockets and timers be ready.
pub(crate) fn has_turn_left() -> bool {
    has_budget_remaining()
}
