//! The settings that a call runs under.

use crate::settings::{Bounds, CallLayers, Layer, finite};

/// A policy's settings, with what every call needs worked out.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    /// For a call whose attribute overrides neither bound.
    pub(super) bounds: Bounds,
    pub(crate) ambient_deadline: bool,
    /// Whether a call has more to do at its start than to read `bounds`.
    pub(super) prepares_calls: bool,
    pub(crate) measures_latency: bool,
    /// Whether the call may need waking before its attempt's time is up.
    pub(crate) wakes_early: bool,
    /// Whether a control learns from the successes of a healthy dependency.
    pub(crate) samples_successes: bool,
    pub(crate) layer: Layer,
}

impl Settings {
    pub(super) const fn new(code: &Layer, configured: Option<&Layer>) -> Self {
        let (layer, configured_call) = match configured {
            Some(configured) => (configured.over(code), Some(&configured.call)),
            None => (*code, None),
        };
        let overtakes = layer.hedge.is_on() || layer.ceiling.is_on();
        let measures_latency = overtakes || layer.call.backoff.follows_latency();
        Self {
            bounds: CallLayers {
                policy: &code.call,
                attribute: None,
                configured: configured_call,
            }
            .bounds(),
            ambient_deadline: layer.or_defaults().ambient_deadline,
            prepares_calls: layer.or_defaults().ambient_deadline || layer.call.or_defaults().spans,
            measures_latency,
            wakes_early: overtakes || finite(layer.max_runtime_lag).is_some(),
            samples_successes: measures_latency
                || matches!(layer.breaker.get(), Some(breaker) if breaker.measures_shares()),
            layer,
        }
    }
}
