//! The calls that are offered.

use std::ops::Range;
use std::time::Duration;

use crate::Criticality;

const HIGHEST_RATE: f64 = 1e6;
const MOST_AT_ONCE: u32 = 1_000_000;

/// Calls that users or a batch job make.
#[derive(Clone, Debug)]
#[must_use]
pub struct Load {
    pub(super) pace: Pace,
    pub(super) criticality: Criticality,
    pub(super) during: Option<Range<Duration>>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Pace {
    PerSecond(f64),
    Batch { items: u64, at_once: u32 },
}

impl Load {
    /// This many calls a second on average, `Critical`, throughout.
    ///
    /// They arrive at random and independently, as those of many users do, however
    /// the earlier ones fared. Each goes to one of the entry's processes at random.
    pub const fn per_second(rate: f64) -> Self {
        Self::new(Pace::PerSecond(rate))
    }

    /// One call for each of `items`, `Critical`, with `at_once` of them in flight.
    ///
    /// The next begins when one ends, in the same process, so a slow dependency slows
    /// the batch. An item that has not begun when the load ends is not counted as a call.
    pub const fn batch(items: u64, at_once: u32) -> Self {
        Self::new(Pace::Batch { items, at_once })
    }

    const fn new(pace: Pace) -> Self {
        Self {
            pace,
            criticality: Criticality::Critical,
            during: None,
        }
    }

    /// The level that the calls run at.
    pub const fn criticality(mut self, level: Criticality) -> Self {
        self.criticality = level;
        self
    }

    /// Makes it a surge that lasts only for `span`, which counts as an incident.
    pub const fn during(mut self, span: Range<Duration>) -> Self {
        self.during = Some(span);
        self
    }

    pub(super) fn span(&self) -> Range<Duration> {
        self.during.clone().unwrap_or(Duration::ZERO..Duration::MAX)
    }

    /// The calls to expect in a run of `duration`, or for a batch the most.
    pub(super) fn calls(&self, duration: Duration) -> f64 {
        let span = self.span();
        let length = span.end.min(duration).saturating_sub(span.start);
        match self.pace {
            Pace::PerSecond(rate) => rate * length.as_secs_f64(),
            Pace::Batch { items, .. } => items as f64,
        }
    }

    pub(super) fn problem(&self) -> Option<&'static str> {
        match self.pace {
            Pace::PerSecond(rate) => (!(rate > 0.0 && rate <= HIGHEST_RATE))
                .then_some("a load's rate must be above 0 and at most 1,000,000 a second"),
            Pace::Batch { items, at_once } => (items == 0
                || !(1..=MOST_AT_ONCE).contains(&at_once))
            .then_some("a batch needs at least one item, and from 1 to 1,000,000 at once"),
        }
    }
}
