//! The retry budget: a token bucket that successes fill and retries drain.

use super::not_a_share;
use crate::invalid::Problems;
use crate::settings::Budget;

impl Budget {
    pub(crate) const fn check(&self, problems: &mut Problems) {
        problems.add_if(
            not_a_share(self.fraction),
            "budget.fraction",
            "budget `fraction` must be above 0 and at most 1; 0.1 allows one retry for ten successes",
        );
        problems.add_if(
            matches!(self.min_per_second, Some(floor) if !(floor >= 0.0 && floor.is_finite())),
            "budget.min_per_second",
            "budget `min_per_second` must be a finite number, 0 or more",
        );
        problems.add_if(
            matches!(self.burst, Some(0)),
            "budget.burst",
            "budget `burst` must be at least 1; for no retries, set `attempts` to 1",
        );
    }

    pub(crate) fn deposit(&self) -> f64 {
        self.or_defaults().fraction
    }

    pub(crate) fn floor(&self) -> f64 {
        self.or_defaults().min_per_second
    }

    pub(crate) fn capacity(&self) -> f64 {
        match self.burst {
            Some(burst) => burst.into(),
            None => (self.floor() * 10.0).clamp(1.0, u32::MAX.into()),
        }
    }
}
