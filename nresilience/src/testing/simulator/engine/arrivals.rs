//! When calls enter the graph, and in which process.

use std::time::Duration;

use fastrand::Rng;

use super::{Place, aside};
use crate::Criticality;
use crate::testing::simulator::dependency::exponential;
use crate::testing::simulator::load::Pace;
use crate::testing::simulator::{Entry, Load};

/// A call at an entry.
pub(super) struct Arrival {
    pub(super) place: Place,
    pub(super) level: Criticality,
    /// All that chance decides about it comes from here, whatever other calls do.
    pub(super) luck: Rng,
    /// The load that it is from.
    pub(super) source: usize,
}

pub(super) struct Arrivals(Vec<Source>);

/// One load. A rate is a Poisson process.
struct Source {
    index: usize,
    node: usize,
    processes: u32,
    level: Criticality,
    /// For a batch, the items that are left and how many more may begin before one ends.
    pace: Pace,
    /// The next arrival in seconds, and as the clock will see it.
    exact: f64,
    next: Duration,
    ends: Duration,
    random: Rng,
}

impl Arrivals {
    pub(super) fn new(entries: &[Entry], random: &mut Rng) -> Self {
        let mut sources = Vec::new();
        for (node, entry) in entries.iter().enumerate() {
            for load in &entry.loads {
                sources.push(Source::new(
                    sources.len(),
                    (node, entry),
                    load,
                    random.fork(),
                ));
            }
        }
        Self(sources)
    }

    /// Gives `start` the calls that have arrived by `now`, and says when the next will.
    pub(super) fn take_due(&mut self, now: Duration, mut start: impl FnMut(Arrival)) -> Duration {
        loop {
            let running = self.0.iter_mut().filter(|source| source.next < source.ends);
            // By exact time, or one load would always be first within a millisecond.
            match running.min_by(|one, other| one.exact.total_cmp(&other.exact)) {
                Some(source) if source.next <= now => start(source.take()),
                Some(source) => return source.next,
                None => return Duration::MAX,
            }
        }
    }

    /// The item of a batch that follows a call of `source` which has ended in `process`.
    pub(super) fn after(
        &mut self,
        source: usize,
        process: usize,
        now: Duration,
    ) -> Option<Arrival> {
        let source = &mut self.0[source];
        match &mut source.pace {
            Pace::Batch { items, .. } if *items > 0 && now < source.ends => *items -= 1,
            _ => return None,
        }
        Some(source.arrival(process))
    }
}

impl Source {
    fn new(index: usize, (node, entry): (usize, &Entry), load: &Load, random: Rng) -> Self {
        let span = load.span();
        let mut source = Self {
            index,
            node,
            processes: entry.processes,
            level: load.criticality,
            pace: load.pace,
            exact: span.start.as_secs_f64(),
            next: span.start,
            ends: span.end,
            random,
        };
        if let Pace::PerSecond(_) = load.pace {
            source.take();
        }
        source
    }

    /// Moves on, and gives the call that has arrived.
    fn take(&mut self) -> Arrival {
        let process = match &mut self.pace {
            Pace::PerSecond(rate) => {
                self.exact += exponential(&mut self.random) / *rate;
                self.next = Duration::from_millis((self.exact * 1e3) as u64);
                aside(&self.random).u32(..self.processes)
            }
            Pace::Batch { items, at_once } => {
                (*items, *at_once) = (*items - 1, *at_once - 1);
                if *items == 0 || *at_once == 0 {
                    self.next = Duration::MAX;
                }
                *at_once % self.processes
            }
        };
        self.arrival(process as usize)
    }

    fn arrival(&mut self, process: usize) -> Arrival {
        let node = self.node;
        Arrival {
            place: Place { node, process },
            level: self.level,
            luck: self.random.fork(),
            source: self.index,
        }
    }
}
