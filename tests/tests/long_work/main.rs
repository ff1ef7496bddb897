//! Work that is long or must finish: waiting, progress, failover, and whole jobs.

mod failover;
#[cfg(feature = "testing")]
mod jobs;
mod presets;
mod progress;
mod waiting;

use nresilience::{Failure, Safeguard, StopReason};

/// Why a call failed, and after how many attempts.
fn ending<T: std::fmt::Debug, E>(
    result: Result<T, Failure<E>>,
) -> (StopReason, Option<Safeguard>, u32) {
    let failure = result.unwrap_err();
    let count = failure.attempt_count();
    (failure.reason(), failure.safeguard(), count)
}
