//! The latency that hedging and the ceiling measure, as one call uses it.

use std::time::Duration;

use super::Plan;
use crate::control::hedge::HedgeRate;
use crate::timestamp::Timestamp;

impl Plan<'_> {
    /// Adds the latency of an attempt that was not a hedge to the estimates.
    pub(crate) fn measure(&self, latency: Duration, now: Timestamp) {
        if !self.settings().measures_latency {
            return;
        }
        let layer = &self.settings().layer;
        self.state().latency(|estimates| {
            if let Some(hedge) = layer.hedge.get() {
                estimates
                    .for_hedge
                    .record(latency, hedge.measured_over(), now);
            }
            if let Some(ceiling) = layer.ceiling.get() {
                estimates
                    .for_ceiling
                    .record(latency, ceiling.measured_over(), now);
            }
        });
    }

    /// The median of successful attempts, or zero where that is not known.
    pub(crate) fn usual_latency(&self, now: Timestamp) -> Duration {
        if !self.settings().measures_latency {
            return Duration::ZERO;
        }
        let layer = &self.settings().layer;
        let median = self.state().latency(|estimates| match layer.hedge.get() {
            Some(hedge) => estimates
                .for_hedge
                .quantile(0.5, hedge.measured_over(), now),
            None => {
                (estimates.for_ceiling).quantile(0.5, layer.ceiling.get()?.measured_over(), now)
            }
        });
        median.unwrap_or_default()
    }

    /// How long the latest of `copies` may run before it is hedged, and before it is
    /// cut. Either may be for ever.
    pub(crate) fn hedge_delay_and_ceiling(
        &self,
        copies: usize,
        now: Timestamp,
    ) -> (Duration, Duration) {
        if !self.settings().measures_latency {
            return (Duration::MAX, Duration::MAX);
        }
        let (hedge, ceiling) = (
            self.settings().layer.hedge.get(),
            self.settings().layer.ceiling.get(),
        );
        let hedge = hedge.filter(|hedge| copies < hedge.most_copies() as usize);
        self.state().latency(|estimates| {
            let hedge = hedge.and_then(|hedge| hedge.delay(&mut estimates.for_hedge, now));
            let ceiling =
                ceiling.and_then(|ceiling| ceiling.height(&mut estimates.for_ceiling, now));
            (
                hedge.unwrap_or(Duration::MAX),
                ceiling.unwrap_or(Duration::MAX),
            )
        })
    }

    pub(crate) fn hedge_rate<R>(&self, action: impl FnOnce(&mut HedgeRate) -> R) -> R {
        self.state()
            .latency(|estimates| action(&mut estimates.hedge_rate))
    }
}
