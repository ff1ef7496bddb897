//! tokio's timer inside a tokio runtime, and the portable one elsewhere.

use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;
use tokio::runtime::Handle;
use tokio::time::Instant;

use super::portable::PortableTimer;
use super::tokio::TokioTimer;

pin_project! {
    #[project = Chosen]
    pub(crate) enum EitherTimer {
        Tokio { #[pin] timer: TokioTimer },
        Portable { timer: PortableTimer },
    }
}

impl EitherTimer {
    pub(crate) const UNSET: Self = Self::Tokio {
        timer: TokioTimer::UNSET,
    };

    /// It chooses for each new time, since a future can move between executors.
    #[inline]
    pub(in crate::time) fn poll_at(
        mut self: Pin<&mut Self>,
        instant: Option<Instant>,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        let deadline = match &*self {
            Self::Tokio { timer } => timer.deadline(),
            Self::Portable { timer } => timer.deadline(),
        };
        if deadline != instant {
            self.set(match Handle::try_current() {
                Ok(_) => Self::UNSET,
                Err(_) => Self::Portable {
                    timer: PortableTimer::UNSET,
                },
            });
        }
        match self.project() {
            Chosen::Tokio { timer } => timer.poll_at(instant, cx),
            Chosen::Portable { timer } => Pin::new(timer).poll_at(instant, cx),
        }
    }
}
