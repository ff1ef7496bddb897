//! Whether retries of timeouts have stopped helping.
//!
//! A request that timed out is often still in its server's queue, and a retry lengthens that
//! queue. The budget's floor is for each process, so a fleet of quiet ones could keep a server
//! from ever catching up. This count stops them until the server answers in time again.

use std::time::Duration;

use crate::timestamp::Timestamp;

/// Timeouts are not retried while the count is at least this.
const STALLED: u8 = 5;
/// It rises further, so that the first few answers of a server with a long queue do not
/// bring the retries back.
const HIGHEST: u8 = 10;
/// What an answer takes off. So a dependency that merely loses half its requests is retried.
const PER_ANSWER: u8 = 2;
/// A stall holds for this long after a retry has timed out. Only another retry can show whether
/// they help again, and a quiet client may have had no answer since an incident that is long over.
const HOLDS_FOR: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Stall {
    count: u8,
    /// When a call's second attempt last timed out.
    confirmed: Timestamp,
}

impl Stall {
    pub(crate) const NONE: Self = Self {
        count: 0,
        confirmed: Timestamp::LONG_AGO,
    };

    /// Whether an answer would change nothing.
    pub(crate) const fn is_quiet(self) -> bool {
        self.count == 0
    }

    pub(crate) fn is_stalled(self, now: Timestamp) -> bool {
        self.count >= STALLED
            && now.since(self.confirmed) < HOLDS_FOR
            && !self.confirmed.is_from_other_clock(now)
    }

    /// Only a call's second attempt leads to a stall. First attempts that time out together
    /// may have met a blip, and one call's many attempts are no more than one call's load.
    pub(crate) fn record_timeout(&mut self, attempt: u32, now: Timestamp) {
        if attempt == 2 {
            self.confirmed = now;
        }
        if attempt == 2 || self.is_stalled(now) {
            self.count = (self.count + 1).min(HIGHEST);
        }
    }

    pub(crate) fn record_answer(&mut self) {
        self.count = self.count.saturating_sub(PER_ANSWER);
    }
}
