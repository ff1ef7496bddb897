//! The timer of a tokio runtime.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;
use tokio::runtime::Handle;
use tokio::task::coop::{has_budget_remaining, unconstrained};
use tokio::time::{Instant, Sleep, sleep_until};

pin_project! {
    pub(crate) struct TokioTimer {
        #[pin]
        sleep: Option<Sleep>,
    }
}

impl TokioTimer {
    pub(crate) const UNSET: Self = Self { sleep: None };

    #[inline(always)]
    pub(super) fn deadline(&self) -> Option<Instant> {
        self.sleep.as_ref().map(Sleep::deadline)
    }

    #[inline(always)]
    pub(in crate::time) fn poll_at(
        self: Pin<&mut Self>,
        instant: Option<Instant>,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        let is_set = self.deadline() == instant;
        let mut sleep = self.project().sleep;
        if !is_set {
            let set = AssertUnwindSafe(|| {
                // Emptied first, so that the new one is moved into place only once.
                sleep.set(None);
                if let Some(instant) = instant {
                    sleep.set(Some(sleep_until(instant)));
                }
            });
            // To look for the runtime beforehand would cost every call that has one.
            catch_unwind(set).unwrap_or_else(|panic| explain(panic));
        }
        match sleep.as_pin_mut() {
            Some(sleep) if has_budget_remaining() => sleep.poll(cx),
            Some(sleep) => Pin::new(&mut unconstrained(sleep)).poll(cx),
            None => Poll::Pending,
        }
    }
}

/// Goes on with tokio's panic, or with one that has the remedy if there is no runtime.
#[cold]
fn explain(panic: Box<dyn Any + Send>) -> ! {
    assert!(
        !Handle::try_current().is_err_and(|error| error.is_missing_context()),
        "an async call of nresilience had to wait outside a tokio runtime: \
         to use another executor, turn on the `any-runtime` feature of nresilience"
    );
    resume_unwind(panic)
}
