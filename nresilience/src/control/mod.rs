//! The controls, each with the validation of its settings.
//!
//! Nothing here reads a clock, sleeps or logs: a control takes `now` and
//! randomness as arguments, and returns its transitions.

pub(crate) mod backoff;
pub(crate) mod breaker;
pub(crate) mod bucket;
pub(crate) mod budget;
pub(crate) mod ceiling;
pub(crate) mod hedge;
pub(crate) mod latency;
pub(crate) mod limiter;
#[cfg(feature = "http")]
#[cfg_attr(
    not(any(feature = "reqwest", feature = "tower")),
    expect(dead_code, reason = "only a client keeps readings")
)]
pub(crate) mod quota;
mod ring;
pub(crate) mod saturation;
mod share;
mod stall;
pub(crate) mod timeout;
pub(crate) mod waiters;

use std::time::Duration;

pub(crate) const fn is_zero(written: Option<Duration>) -> bool {
    matches!(written, Some(duration) if duration.is_zero())
}

// Each of these is true of NaN.

const fn not_a_share(written: Option<f64>) -> bool {
    matches!(written, Some(value) if !(value > 0.0 && value <= 1.0))
}

const fn not_an_upper_quantile(written: Option<f64>) -> bool {
    matches!(written, Some(value) if !(value >= 0.5 && value < 1.0))
}

const fn not_a_multiple(written: Option<f64>) -> bool {
    matches!(written, Some(value) if !(value > 1.0 && value.is_finite()))
}
