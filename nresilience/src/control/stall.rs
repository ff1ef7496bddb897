//! Whether retries of timeouts have stopped helping.
//!
//! A request that timed out is often still in its server's queue, and a retry lengthens that
//! queue. The budget's floor is for each process, so a fleet of quiet ones could keep a server
//! from ever catching up. This count stops them until the server answers in time again.

/// Timeouts are not retried while the count is at least this.
const STALLED: u8 = 5;
/// It rises further, so that the first few answers of a server with a long queue do not
/// bring the retries back.
const HIGHEST: u8 = 10;
/// What a success takes off. So a dependency that merely loses half its requests is retried.
const PER_SUCCESS: u8 = 2;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Stall(u8);

impl Stall {
    pub(crate) const NONE: Self = Self(0);

    /// Whether a success would change nothing.
    pub(crate) const fn is_quiet(self) -> bool {
        self.0 == 0
    }

    pub(crate) fn is_stalled(self) -> bool {
        self.0 >= STALLED
    }

    /// Only a call's second attempt leads to a stall. First attempts that time out together
    /// may have met a blip, and one call's many attempts are no more than one call's load.
    pub(crate) fn record_timeout(&mut self, attempt: u32) {
        if attempt == 2 || self.is_stalled() {
            self.0 = (self.0 + 1).min(HIGHEST);
        }
    }

    pub(crate) fn record_success(&mut self) {
        self.0 = self.0.saturating_sub(PER_SUCCESS);
    }
}
