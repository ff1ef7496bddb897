//! The steps into which a run's time is divided, and the latencies that each keeps.

use std::ops::Range;
use std::time::Duration;

/// Steps are whole seconds, and there are at most this many.
const MOST_STEPS: u64 = 3600;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Timeline {
    pub(super) duration: Duration,
    pub(super) step: Duration,
}

impl Timeline {
    pub(super) fn new(duration: Duration) -> Self {
        let seconds = duration.as_secs_f64().ceil() as u64;
        let step = Duration::from_secs(seconds.div_ceil(MOST_STEPS));
        Self { duration, step }
    }

    pub(super) fn len(&self) -> usize {
        self.duration.div_duration_f64(self.step).ceil() as usize
    }

    /// The length of these steps. The last may be short.
    pub(super) fn seconds_in(&self, steps: Range<usize>) -> f64 {
        let at = |index: usize| (self.step * index as u32).min(self.duration);
        (at(steps.end) - at(steps.start)).as_secs_f64()
    }

    /// The step that holds `time`, or the number of steps if it is later than all.
    pub(super) fn floor(&self, time: Duration) -> usize {
        let index = time
            .as_secs()
            .min(self.duration.as_secs() + self.step.as_secs());
        ((index / self.step.as_secs()) as usize).min(self.len())
    }

    pub(super) fn ceil(&self, time: Duration) -> usize {
        (time.div_duration_f64(self.step).ceil() as usize).min(self.len())
    }
}

/// The milliseconds that some calls took. They can be read once the run is over.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Latencies {
    unsorted: Vec<u32>,
    /// Each latency, from the least, with the number of calls that took at most that.
    cumulative: Box<[(u32, u32)]>,
}

impl Latencies {
    pub(super) fn push(&mut self, millis: u32) {
        self.unsorted.push(millis);
    }

    pub(super) fn conclude(&mut self) {
        let mut all = std::mem::take(&mut self.unsorted);
        all.sort_unstable();
        let mut count = 0;
        let add = |equal: &[u32]| {
            count += equal.len() as u32;
            (equal[0], count)
        };
        self.cumulative = all.chunk_by(u32::eq).map(add).collect();
    }

    pub(super) fn count(&self) -> u64 {
        self.cumulative.last().map_or(0, |last| last.1.into())
    }

    pub(super) fn within(&self, millis: u32) -> u64 {
        let end = self.cumulative.partition_point(|took| took.0 <= millis);
        self.cumulative[..end]
            .last()
            .map_or(0, |last| last.1.into())
    }
}
