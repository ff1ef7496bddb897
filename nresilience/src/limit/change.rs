//! Changing the limit of a limiter that is in use.

use super::Limiter;
use crate::InvalidPolicy;
use crate::control::limiter::Rule;
use crate::invalid::Problems;
use crate::sync::lock;

/// Values that lie over those that a limiter was built with.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) struct Change {
    pub(crate) limit: Option<u32>,
    pub(crate) burst: Option<u32>,
}

impl Change {
    pub(crate) const NONE: Self = Self {
        limit: None,
        burst: None,
    };

    /// Each `key = value`, sorted.
    pub(crate) fn entries(self) -> Vec<String> {
        let entry = |(key, value): (_, Option<u32>)| Some(format!("{key} = {}", value?));
        let keys = [("burst", self.burst), ("limit", self.limit)];
        keys.into_iter().filter_map(entry).collect()
    }

    fn over(self, under: Self) -> Self {
        Self {
            limit: self.limit.or(under.limit),
            burst: self.burst.or(under.burst),
        }
    }
}

pub(super) struct Changes {
    by_code: Change,
    configured: Change,
}

impl Changes {
    pub(super) const NONE: Self = Self {
        by_code: Change::NONE,
        configured: Change::NONE,
    };
}

impl Limiter {
    /// Changes the number that it was built with: the permits of a second, of a window,
    /// or at once. For an adaptive limiter it is the most that the limit may reach.
    ///
    /// Permits that are in use stay so. Waiters are served or refused under the new limit
    /// at once, and so are those of every key. A burst that was never set follows the rate.
    /// A `limit` in the configuration wins over this, for as long as it is there.
    ///
    /// ```
    /// use nresilience::Limiter;
    ///
    /// static EXPORTS: Limiter = Limiter::concurrency(4).name("exports");
    ///
    /// EXPORTS.set_limit(16)?;
    /// assert_eq!(EXPORTS.limit(), 16);
    /// # Ok::<(), nresilience::InvalidPolicy>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `permits` is zero. Nothing has changed.
    pub fn set_limit(&self, permits: u32) -> Result<(), InvalidPolicy> {
        self.change_by_code(Change {
            limit: Some(permits),
            ..Change::NONE
        })
    }

    /// Changes the [`burst`](Self::burst), as [`set_limit`](Self::set_limit) does the rate.
    ///
    /// # Errors
    ///
    /// If `permits` is zero, or the limiter is not `per_second`. Nothing has changed.
    pub fn set_burst(&self, permits: u32) -> Result<(), InvalidPolicy> {
        self.change_by_code(Change {
            burst: Some(permits),
            ..Change::NONE
        })
    }

    fn change_by_code(&self, change: Change) -> Result<(), InvalidPolicy> {
        self.check(change)?;
        (self.acting()).change(|changes| changes.by_code = change.over(changes.by_code));
        Ok(())
    }

    pub(crate) fn check(&self, change: Change) -> Result<(), InvalidPolicy> {
        let mut problems = Problems::new();
        problems.add_if(
            change.limit == Some(0),
            "limit",
            "a `limit` of zero admits nothing: give it at least 1",
        );
        if let Some(burst) = change.burst {
            self.rule.check_burst(burst, &mut problems);
        }
        problems.into_result()
    }

    /// What the configuration in force overrides.
    pub(crate) fn configured(&self) -> Change {
        lock(&self.acting().changes).configured
    }

    /// Puts `change`, which has been [checked](Self::check), in place of what was configured.
    #[cfg(feature = "config")]
    pub(crate) fn configure(&self, change: Change) {
        self.acting().change(|changes| changes.configured = change);
    }

    fn change(&self, edit: impl FnOnce(&mut Changes)) {
        // Held to the end, so that every key ends with the latest of two changes.
        let mut changes = lock(&self.changes);
        edit(&mut changes);
        let Change { limit, burst } = changes.configured.over(changes.by_code);
        let mut rule = limit.map_or(self.rule, |limit| self.rule.with_limit(limit));
        if let Rule::Rate {
            per_second,
            burst: in_force,
        } = &mut rule
        {
            let unchanged = if self.has_own_burst {
                *in_force
            } else {
                *per_second
            };
            *in_force = burst.unwrap_or(unchanged);
        }
        // First, so that a key which is not in the table yet is made with it.
        self.put_in_force(rule);
        for keyed in self.keys.values() {
            keyed.put_in_force(rule);
        }
    }
}
