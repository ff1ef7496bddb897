//! An attempt timeout that follows the measured latency.

use std::time::Duration;

use super::latency::{BASELINE, Estimate};
use super::{is_zero, not_a_multiple, not_an_upper_quantile};
use crate::invalid::Problems;
use crate::timestamp::{Timestamp, scale};

settings! {
    /// Gives up early on an attempt that runs far longer than is usual.
    ///
    /// The attempt is cut only if a retry will follow, and the cut is no
    /// evidence against the dependency. The last attempt always gets its whole
    /// timeout. Nothing is cut until 20 attempts have succeeded.
    ///
    /// ```
    /// use nresilience::{Ceiling, Policy};
    ///
    /// static SEARCH: Policy = Policy::http().ceiling(Ceiling::new().multiple(4.0)).build();
    /// ```
    pub struct Ceiling {
        /// The ceiling is this many times the quantile; above 1. Default: 3.
        multiple: f64,
        /// The quantile of successful attempts, in [0.5, 1). Default: 0.95.
        quantile: f64,
        /// The ceiling is never below this. Default: 50 ms.
        floor: Duration,
        /// How far back latency is measured. Default: 5 min.
        window: Duration,
    }
}

impl Ceiling {
    pub(crate) const fn over(&self, base: &Self) -> Self {
        self.or(base)
    }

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
        self.window.unwrap_or(BASELINE)
    }

    /// How long an attempt may run, once the estimate is warm.
    pub(crate) fn height(&self, estimate: &mut Estimate, now: Timestamp) -> Option<Duration> {
        let usual = estimate.quantile(self.quantile.unwrap_or(0.95), self.measured_over(), now)?;
        let floor = self.floor.unwrap_or(Duration::from_millis(50));
        Some(scale(usual, self.multiple.unwrap_or(3.0)).max(floor))
    }
}
