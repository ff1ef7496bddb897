//! A timer that needs no runtime: a thread of `futures-timer`, or JavaScript's `setTimeout`.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_timer::Delay;

use crate::time::host::{IS_WEB, Instant, SystemInstant, to_system};

/// `setTimeout` fires at once if it is given over 24 days, so a longer wait is made of several.
const LONGEST: Duration = Duration::from_secs(86_400);

/// A timer that fires this late shows that JavaScript's event loop was held up.
const STALL: Duration = Duration::from_millis(10);

const MILLISECOND: Duration = Duration::from_millis(1);

pub(crate) struct PortableTimer {
    deadline: Option<Instant>,
    /// `None` once the deadline has come.
    delay: Option<Delay>,
    had_late_turn: bool,
}

impl PortableTimer {
    pub(crate) const UNSET: Self = Self {
        deadline: None,
        delay: None,
        had_late_turn: false,
    };

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    pub(in crate::time) fn poll_at(
        mut self: Pin<&mut Self>,
        instant: Option<Instant>,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        let Some(deadline) = instant else {
            *self = Self::UNSET;
            return Poll::Pending;
        };
        if self.deadline() != instant {
            (self.deadline, self.had_late_turn) = (instant, false);
            self.delay = self.next_delay(deadline);
        }
        while let Some(delay) = &mut self.delay {
            ready!(Pin::new(delay).poll(cx));
            self.delay = self.next_delay(deadline);
        }
        Poll::Ready(())
    }

    /// The clock decides, because `setTimeout` counts whole milliseconds and can fire early.
    fn next_delay(&mut self, deadline: Instant) -> Option<Delay> {
        let (now, deadline) = (SystemInstant::now(), to_system(deadline));
        if now < deadline {
            let left = (deadline - now).min(LONGEST);
            return Some(Delay::new(if IS_WEB { left + MILLISECOND } else { left }));
        }
        // An answer that arrived during a stall may be queued behind this timer.
        let is_owed_turn = IS_WEB && now - deadline >= STALL && !self.had_late_turn;
        self.had_late_turn |= is_owed_turn;
        is_owed_turn.then(|| Delay::new(MILLISECOND))
    }
}
