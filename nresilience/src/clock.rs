//! tokio's clock as [`Moment`]s, and the source of randomness.

use std::sync::OnceLock;
use std::time::Duration;

use tokio::time::Instant;

use crate::moment::{Moment, nanos};

/// How far a timer is set at most: every platform can add this to an instant.
const FURTHEST: Duration = Duration::from_secs(100 * 365 * 86_400);

#[inline]
fn origin() -> std::time::Instant {
    static ORIGIN: OnceLock<std::time::Instant> = OnceLock::new();
    *ORIGIN.get_or_init(std::time::Instant::now)
}

#[inline]
pub(crate) fn now() -> Moment {
    let origin = origin();
    let now = Instant::now().into_std();
    match now.checked_duration_since(origin) {
        Some(after) => Moment(nanos(after).min(i64::MAX - 1)),
        None => Moment(-nanos(origin - now)),
    }
}

/// The instant at which a timer for `moment` fires.
#[inline]
pub(crate) fn instant(moment: Moment) -> Instant {
    let origin = origin();
    let offset = Duration::from_nanos(moment.0.unsigned_abs());
    Instant::from_std(if moment.0 < 0 {
        origin.checked_sub(offset).unwrap_or(origin)
    } else {
        origin
            .checked_add(offset)
            .unwrap_or_else(|| origin + FURTHEST)
    })
}

/// A number in `[0, 1)`, for jitter.
pub(crate) fn random() -> f64 {
    #[cfg(feature = "testing")]
    if let Some(world) = crate::testing::World::current() {
        return world.random();
    }
    fastrand::f64()
}
