//! The position of a window that slides in steps.

use std::time::Duration;

use crate::timestamp::{Timestamp, nanos};

/// Tracks which of `N` slots is current. Its owner holds the slots.
#[derive(Clone, Copy, Debug)]
pub(super) struct Ring<const N: usize> {
    current: usize,
    /// When the current slot began.
    began: Timestamp,
}

impl<const N: usize> Ring<N> {
    pub(super) const fn new() -> Self {
        Self {
            current: 0,
            began: Timestamp::LONG_AGO,
        }
    }

    /// Moves up to `now`, calls `expire` for each slot that leaves the window,
    /// and gives the current slot.
    pub(super) fn slide(
        &mut self,
        window: Duration,
        now: Timestamp,
        mut expire: impl FnMut(usize),
    ) -> usize {
        if self.began == Timestamp::LONG_AGO || self.began.is_from_other_clock(now) {
            self.began = now;
        }
        let step = (nanos(window) / N as i64).max(1);
        let passed = nanos(now.since(self.began));
        if passed >= step {
            let steps = passed / step;
            for _ in 0..steps.min(N as i64) {
                self.current = (self.current + 1) % N;
                expire(self.current);
            }
            self.began = self.began.plus_nanos(steps * step);
        }
        self.current
    }
}
