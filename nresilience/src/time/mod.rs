//! The clock and the timers. No other folder of the core names a runtime's.

mod blocking;
mod clock;
mod sleep;
mod timer;

pub(crate) use blocking::block_on;
pub(crate) use clock::{Instant, Stopwatch, instant, now, timestamp};
#[cfg(any(feature = "redis", feature = "reqwest", feature = "tower"))]
pub(crate) use sleep::timeout_at;
pub(crate) use sleep::{Sleep, sleep_until};
pub(crate) use timer::{Timer, has_turn_left};
