//! Counts of attempts over a sliding window.

use std::time::Duration;

use crate::control::ring::Ring;
use crate::timestamp::Timestamp;

const SLOTS: usize = 10;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Counts {
    pub(super) total: u32,
    pub(super) failed: u32,
    pub(super) slow: u32,
}

impl Counts {
    pub(super) fn one(failed: bool, slow: bool) -> Self {
        Self {
            total: 1,
            failed: failed.into(),
            slow: slow.into(),
        }
    }

    fn plus(self, other: Self) -> Self {
        Self {
            total: self.total.saturating_add(other.total),
            failed: self.failed.saturating_add(other.failed),
            slow: self.slow.saturating_add(other.slow),
        }
    }

    /// `part` as a share of the total, or of `least` if that is more.
    pub(super) fn share(self, part: u32, least: u32) -> f64 {
        f64::from(part) / f64::from(self.total.max(least))
    }
}

#[derive(Clone, Debug)]
pub(super) struct Window {
    slots: [Counts; SLOTS],
    ring: Ring<SLOTS>,
}

impl Window {
    pub(super) fn new() -> Self {
        Self {
            slots: Default::default(),
            ring: Ring::new(),
        }
    }

    /// Moves up to `now`, adds `counts`, and gives what left the window.
    pub(super) fn add(&mut self, counts: Counts, span: Duration, now: Timestamp) -> Counts {
        let mut expired = Counts::default();
        let current = self.ring.slide(span, now, |slot| {
            expired = expired.plus(std::mem::take(&mut self.slots[slot]));
        });
        self.slots[current] = self.slots[current].plus(counts);
        expired
    }

    pub(super) fn sum(&self) -> Counts {
        self.slots
            .iter()
            .copied()
            .fold(Counts::default(), Counts::plus)
    }
}
