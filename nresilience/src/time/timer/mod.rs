//! The one timer of a call.
//!
//! It is tokio's. With the `any-runtime` feature it is a portable one wherever there is
//! no tokio runtime, and always under JavaScript, where tokio's cannot work.

#[cfg(all(
    feature = "any-runtime",
    not(all(target_family = "wasm", target_os = "unknown"))
))]
mod either;
#[cfg(feature = "any-runtime")]
mod portable;
#[cfg(not(all(feature = "any-runtime", target_family = "wasm", target_os = "unknown")))]
mod tokio;

use std::pin::Pin;
use std::task::{Context, Poll};

#[cfg(all(
    feature = "any-runtime",
    not(all(target_family = "wasm", target_os = "unknown"))
))]
pub(crate) use self::either::EitherTimer as Timer;
#[cfg(all(feature = "any-runtime", target_family = "wasm", target_os = "unknown"))]
pub(crate) use self::portable::PortableTimer as Timer;
#[cfg(not(feature = "any-runtime"))]
pub(crate) use self::tokio::TokioTimer as Timer;
use super::Stopwatch;
use crate::elapsed::Elapsed;

impl Timer {
    /// It is set only when the call has to wait, for whatever is due first. It is ready
    /// in time even if the task has used up its turn.
    #[inline(always)]
    pub(crate) fn poll_until(
        self: Pin<&mut Self>,
        watch: Stopwatch,
        until: Elapsed,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        self.poll_at(watch.instant(until), cx)
    }
}

/// Whether a timer can be set here.
#[cfg(feature = "http")]
pub(crate) fn has_timers() -> bool {
    cfg!(feature = "any-runtime") || ::tokio::runtime::Handle::try_current().is_ok()
}

/// Whether the runtime still lets this task's channels, sockets and timers be ready.
pub(crate) fn has_turn_left() -> bool {
    ::tokio::task::coop::has_budget_remaining()
}
