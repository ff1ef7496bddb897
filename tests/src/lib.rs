//! What the test binaries share.

mod dependency;
mod throttling;
mod timeline;

use std::time::Duration;

use nresilience::{Backoff, Breaker, Jitter, Policy, PolicyBuilder};

pub use dependency::{Dependency, Said, Step, after, hang};
pub use throttling::{Counting, Throttling};
pub use timeline::Timeline;

#[cfg(doctest)]
mod manual {
    include!(concat!(env!("OUT_DIR"), "/pages.rs"));
}

/// The default curves, without jitter.
pub const EXACT: Backoff = Backoff::new().jitter(Jitter::None);

/// Milliseconds.
pub const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// Seconds.
pub const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// The default preset, without jitter.
pub const fn exact() -> PolicyBuilder {
    Policy::builder().backoff(EXACT)
}

/// A breaker that opens after `failures` in a row, without jitter.
pub const fn opens_after(failures: u32) -> Breaker {
    Breaker::new()
        .consecutive_failures(failures)
        .jitter(Jitter::None)
}

/// What `future` gives, and how long that took.
pub async fn timed<T>(future: impl Future<Output = T>) -> (T, Duration) {
    let began = tokio::time::Instant::now();
    (future.await, began.elapsed())
}
