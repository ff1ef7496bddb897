//! Things that fall due at known times, without a timer for each.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

/// By the millisecond, and within one in the order added. Each keeps its exact second.
pub(super) struct Agenda<T>(BTreeMap<u64, VecDeque<(f64, T)>>);

impl<T> Agenda<T> {
    pub(super) fn new() -> Self {
        Self(BTreeMap::new())
    }

    pub(super) fn add(&mut self, second: f64, item: T) {
        // Timers tick in milliseconds. Rounding up, as they do, would add half of one to the mean.
        let due = self.0.entry((second * 1e3).round() as u64);
        due.or_default().push_back((second, item));
    }

    /// When the first is due, which may be never.
    pub(super) fn next(&self) -> Duration {
        (self.0.keys().next()).map_or(Duration::MAX, |&millis| Duration::from_millis(millis))
    }

    pub(super) fn take_due(&mut self, now: Duration) -> Option<(f64, T)> {
        let is_due = |millis: &u64| Duration::from_millis(*millis) <= now;
        let mut first = self.0.first_entry().filter(|first| is_due(first.key()))?;
        let item = first.get_mut().pop_front();
        if first.get().is_empty() {
            first.remove();
        }
        item
    }
}
