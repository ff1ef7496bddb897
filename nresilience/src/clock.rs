//! tokio's clock as [`Moment`]s and [`Lap`]s, and the source of randomness.

use std::sync::OnceLock;
use std::time::Duration;

use tokio::time::Instant;

use crate::lap::Lap;
use crate::moment::{Moment, nanos};

/// Stands for a time that is too far to add to an instant. Every platform can add this.
const FURTHEST: Duration = Duration::from_secs(100 * 365 * 86_400);

#[inline]
fn origin() -> std::time::Instant {
    static ORIGIN: OnceLock<std::time::Instant> = OnceLock::new();
    *ORIGIN.get_or_init(std::time::Instant::now)
}

#[inline]
pub(crate) fn now() -> Moment {
    moment(Instant::now())
}

#[inline]
pub(crate) fn moment(instant: Instant) -> Moment {
    let (origin, instant) = (origin(), instant.into_std());
    match instant.checked_duration_since(origin) {
        Some(after) => Moment(nanos(after).min(i64::MAX - 1)),
        None => Moment(-nanos(origin - instant)),
    }
}

/// The instant at which a timer for `moment` fires.
pub(crate) fn instant(moment: Moment) -> Instant {
    let origin = Instant::from_std(origin());
    let offset = Duration::from_nanos(moment.0.unsigned_abs());
    if moment.0 < 0 {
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

/// The start of a call, from which its [`Lap`]s count.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stopwatch(Option<Instant>);

impl Stopwatch {
    /// It stays at the start, and none of its laps ever comes.
    pub(crate) const STOPPED: Self = Self(None);

    #[inline]
    pub(crate) fn start() -> Self {
        Self(Some(Instant::now()))
    }

    #[inline]
    pub(crate) fn is_running(self) -> bool {
        self.0.is_some()
    }

    pub(crate) fn now(self) -> Lap {
        self.0.map_or(Lap::START, |start| Lap::at(start.elapsed()))
    }

    /// When `moment` comes, or the start if it was earlier.
    pub(crate) fn lap(self, moment: Moment) -> Lap {
        match moment {
            Moment::NEVER => Lap::NEVER,
            _ => Lap::at(moment.since(self.moment(Lap::START))),
        }
    }

    pub(crate) fn moment(self, lap: Lap) -> Moment {
        match (self.0, lap.duration()) {
            (Some(start), Some(duration)) => moment(start).plus(duration),
            _ => Moment::NEVER,
        }
    }

    /// The instant at which a timer for `lap` fires, if it ever does.
    #[inline]
    pub(crate) fn instant(self, lap: Lap) -> Option<Instant> {
        Some(after(self.0?, lap.duration()?))
    }
}

/// A number in `[0, 1)`, for jitter.
pub(crate) fn random() -> f64 {
    #[cfg(feature = "testing")]
    if let Some(world) = crate::testing::World::current() {
        return world.random();
    }
    fastrand::f64()
}
