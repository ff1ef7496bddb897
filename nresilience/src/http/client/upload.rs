//! The time that the body of a request earns.

use std::time::Duration;

use crate::attempt::progress::ProgressHandle;
use crate::time;
use crate::timestamp::Timestamp;

/// The slowest rate at which bytes that are out of sight are expected to travel.
const BYTES_PER_SECOND: u32 = 32 << 10;

/// How far ahead a stream can push a preset's deadline. What it has handed over is
/// out of sight only while it is in the buffers of the socket.
const FURTHEST_DEADLINE: Duration = Duration::from_secs(300);

/// The most that is handed over at once, so that the progress of a large chunk shows.
pub(super) const LARGEST_CHUNK: usize = 256 << 10;

/// The time for a body in memory, whose progress cannot be seen.
pub(crate) fn time_for(length: usize) -> Duration {
    Duration::from_secs(length as u64 / u64::from(BYTES_PER_SECOND))
}

/// A streaming body on its way out.
pub(crate) struct Upload {
    attempts: ProgressHandle,
    /// When all that has been handed over should have arrived.
    arrival: Timestamp,
    longest_lead: Duration,
}

impl Upload {
    /// For the attempt that this code runs in. `deadline` is the length of its call's.
    pub(super) fn new(deadline: Duration) -> Self {
        Self {
            attempts: ProgressHandle::current(),
            arrival: Timestamp::LONG_AGO,
            longest_lead: FURTHEST_DEADLINE.saturating_sub(deadline),
        }
    }

    /// The connection has taken `bytes` more.
    pub(super) fn advance(&mut self, bytes: usize) {
        let now = time::now();
        let earned = Duration::from_secs(bytes as u64) / BYTES_PER_SECOND;
        let arrival = self.arrival.max(now).plus(earned);
        self.arrival = arrival.min(now.plus(self.longest_lead));
        self.attempts.report(self.arrival);
    }
}
