//! The clock as [`Timestamp`]s and [`Elapsed`]s.

use std::sync::OnceLock;
use std::time::Duration;

use super::host::{self, Instant, SystemInstant, from_system, to_system};
use crate::elapsed::Elapsed;
use crate::timestamp::{Timestamp, nanos};

/// Stands for a time that is too far to add to an instant. Every platform can add this.
const FURTHEST: Duration = Duration::from_secs(100 * 365 * 86_400);

#[inline]
fn origin() -> SystemInstant {
    static ORIGIN: OnceLock<SystemInstant> = OnceLock::new();
    *ORIGIN.get_or_init(SystemInstant::now)
}

#[inline]
pub(crate) fn now() -> Timestamp {
    timestamp(host::read())
}

#[inline]
pub(crate) fn timestamp(instant: Instant) -> Timestamp {
    let (origin, instant) = (origin(), to_system(instant));
    match instant.checked_duration_since(origin) {
        Some(after) => Timestamp(nanos(after).min(i64::MAX - 1)),
        None => Timestamp(-nanos(origin - instant)),
    }
}

/// The instant at which a timer for `timestamp` fires.
pub(crate) fn instant(timestamp: Timestamp) -> Instant {
    let origin = from_system(origin());
    let offset = Duration::from_nanos(timestamp.0.unsigned_abs());
    if timestamp.0 < 0 {
        origin.checked_sub(offset).unwrap_or(origin)
    } else {
        after(origin, offset)
    }
}

#[inline]
fn after(instant: Instant, duration: Duration) -> Instant {
    instant
        .checked_add(duration)
        .unwrap_or_else(|| instant + FURTHEST)
}

/// The start of a call, from which its [`Elapsed`]s count.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stopwatch(Option<Instant>);

impl Stopwatch {
    /// It stays at the start, and none of its times ever comes.
    pub(crate) const STOPPED: Self = Self(None);

    #[inline]
    pub(crate) fn start() -> Self {
        Self(Some(host::read()))
    }

    pub(crate) fn now(self) -> Elapsed {
        self.0
            .map_or(Elapsed::START, |start| Elapsed::at(start.elapsed()))
    }

    pub(crate) fn timestamp(self, elapsed: Elapsed) -> Timestamp {
        match (self.0, elapsed.duration()) {
            (Some(start), Some(duration)) => timestamp(start).plus(duration),
            _ => Timestamp::NEVER,
        }
    }

    /// The instant at which a timer for `elapsed` fires, if it ever does.
    #[inline]
    pub(crate) fn instant(self, elapsed: Elapsed) -> Option<Instant> {
        Some(after(self.0?, elapsed.duration()?))
    }
}
