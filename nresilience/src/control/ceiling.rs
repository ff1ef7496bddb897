//! An attempt timeout that follows the measured latency.

use std::time::Duration;

use super::latency::Estimate;
use super::{is_zero, not_a_multiple, not_an_upper_quantile};
use crate::invalid::Problems;
use crate::settings::Ceiling;
use crate::timestamp::{Timestamp, scale};

impl Ceiling {
    pub(crate) const fn check(&self, problems: &mut Problems) {
        problems.add_if(
            not_a_multiple(self.multiple),
            "ceiling.multiple",
            "ceiling `multiple` must be a finite number above 1, such as 3",
        );
        problems.add_if(
            not_an_upper_quantile(self.quantile),
            "ceiling.quantile",
            "ceiling `quantile` must be at least 0.5 and below 1, such as 0.95",
        );
        problems.add_if(
            is_zero(self.window),
            "ceiling.window",
            "ceiling `window` must be above zero, such as 5 minutes",
        );
    }

    pub(crate) fn measured_over(&self) -> Duration {
        self.or_defaults().window
    }

    /// How long an attempt may run, once the estimate is warm.
    pub(crate) fn height(&self, estimate: &mut Estimate, now: Timestamp) -> Option<Duration> {
        let values = self.or_defaults();
        let usual = estimate.quantile(values.quantile, values.window, now)?;
        Some(scale(usual, values.multiple).max(values.floor))
    }
}
