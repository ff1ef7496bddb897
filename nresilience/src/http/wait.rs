//! Waiting for a part of a response that its head can do without.

use std::time::Duration;

use crate::timestamp::Timestamp;
use crate::{Attempt, time};

/// Waits for `work` for `most`, or half of the time that the attempt has left.
pub(crate) async fn briefly(most: Duration, work: impl Future<Output = ()>) {
    let left = Attempt::current().map_or(Duration::MAX, |attempt| attempt.time_left());
    let until = match time::has_timers() {
        true => time::now().plus(most.min(left / 2)),
        // A body may be read outside the runtime.
        false => Timestamp::NEVER,
    };
    time::timeout_at(until, work).await;
}
