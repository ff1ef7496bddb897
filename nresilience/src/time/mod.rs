//! The clock and the timers. No other folder of the core names a runtime's.

mod blocking;
mod clock;
mod host;
mod sleep;
mod timer;

pub(crate) use blocking::block_on;
pub(crate) use clock::{Stopwatch, instant, now, timestamp};
pub(crate) use host::{IS_WEB, Instant};
#[cfg(any(feature = "http", feature = "redis"))]
pub(crate) use sleep::timeout_at;
pub(crate) use sleep::{Sleep, sleep_until};
#[cfg(feature = "http")]
pub(crate) use timer::has_timers;
pub(crate) use timer::{Timer, has_turn_left};
