//! The latency that hedging, the ceiling and the backoff measure, as one call uses it.

use std::time::Duration;

use super::Plan;
use crate::Backoff;
use crate::control::hedge::HedgeRate;
use crate::control::latency::BASELINE;
use crate::settings::finite;
use crate::timestamp::Timestamp;

impl Plan<'_> {
    /// Whether an attribute asks for a measured backoff, which its policy may not.
    #[inline]
    pub(super) fn overrides_follow_latency(&self) -> bool {
        (self.overrides).is_some_and(|call| call.backoff.follows_latency())
    }

    fn measures_latency(&self) -> bool {
        self.settings().measures_latency || self.overrides_follow_latency()
    }

    /// Adds the latency of an attempt that was not a hedge to the estimates.
    pub(crate) fn measure(&self, latency: Duration, now: Timestamp) {
        if !self.measures_latency() {
            return;
        }
        let (layer, backoff) = (&self.settings().layer, self.backoff());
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
            if backoff.follows_latency() {
                estimates.for_backoff.record(latency, BASELINE, now);
            }
        });
    }

    /// These quantiles of successful attempts, where they are known.
    pub(crate) fn latency_at<const N: usize>(
        &self,
        quantiles: [f64; N],
        now: Timestamp,
    ) -> [Option<Duration>; N] {
        if !self.measures_latency() {
            return [None; N];
        }
        let layer = &self.settings().layer;
        self.state().latency(|estimates| {
            let (estimate, window) = match (layer.hedge.get(), layer.ceiling.get()) {
                (Some(hedge), _) => (&mut estimates.for_hedge, hedge.measured_over()),
                (None, Some(ceiling)) => (&mut estimates.for_ceiling, ceiling.measured_over()),
                (None, None) => (&mut estimates.for_backoff, BASELINE),
            };
            quantiles.map(|quantile| estimate.quantile(quantile, window, now))
        })
    }

    /// The median of successful attempts, or zero where that is not known.
    pub(crate) fn usual_latency(&self, now: Timestamp) -> Duration {
        let [median] = self.latency_at([0.5], now);
        median.unwrap_or_default()
    }

    /// The backoff, with the base that its `latency_multiple` gives once the median is known.
    pub(crate) fn measured_backoff(&self, now: Timestamp) -> Backoff {
        let backoff = self.backoff();
        if !backoff.follows_latency() {
            return backoff;
        }
        (self.state())
            .latency(|estimates| estimates.for_backoff.quantile(0.5, BASELINE, now))
            .map_or(backoff, |median| backoff.at_latency(median))
    }

    /// How late a call may be woken, if that is watched.
    pub(crate) fn max_runtime_lag(&self) -> Option<Duration> {
        finite(self.settings().layer.max_runtime_lag)
    }

    /// A call has been woken later than that.
    pub(crate) fn note_saturation(&self, now: Timestamp) {
        self.shared(self.policy).saturation.note(now);
    }

    /// Whether one of the policy's calls has just been woken late.
    pub(crate) fn is_saturated(&self, now: Timestamp) -> bool {
        self.shared(self.policy).saturation.is_recent(now)
    }

    /// How long the latest of `copies` may run before it is hedged, and before it is
    /// cut. Either may be for ever.
    pub(crate) fn hedge_delay_and_ceiling(
        &self,
        copies: usize,
        now: Timestamp,
    ) -> (Duration, Duration) {
        if !self.settings().wakes_early {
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
