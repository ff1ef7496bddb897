//! The modelled dependency at work. Times are seconds from the start of the run.
//!
//! Requests are served in order and never withdrawn, and incidents are known in
//! advance. So a request's answer is worked out when it arrives, and the server
//! needs no task or timer of its own.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::ops::Range;

use fastrand::Rng;

use super::dependency::Effect;
use super::{Dependency, Scenario};
use crate::Verdict;

/// How long a failure "at once" takes: one trip there and back.
const ROUND_TRIP: f64 = 0.001;

pub(super) struct Server<'a> {
    dependency: &'a Dependency,
    incidents: Vec<(Range<f64>, Effect)>,
    /// When each busy worker will be free, as bits, which order as the times do.
    busy: BinaryHeap<Reverse<u64>>,
    /// When each request in the queue will leave it.
    waiting: VecDeque<f64>,
}

pub(super) struct Answer {
    pub(super) at: f64,
    pub(super) verdict: Verdict,
}

impl<'a> Server<'a> {
    pub(super) fn new(scenario: &'a Scenario) -> Self {
        let incidents = scenario
            .incidents
            .iter()
            .map(|(span, incident)| (span.start.as_secs_f64()..span.end.as_secs_f64(), incident.0));
        Self {
            dependency: &scenario.dependency,
            incidents: incidents.collect(),
            busy: BinaryHeap::new(),
            waiting: VecDeque::new(),
        }
    }

    /// The answer to a request that arrives `now`, unless it is lost.
    pub(super) fn receive(&mut self, now: f64, random: &mut Rng) -> Option<Answer> {
        let at_once = |verdict| Answer {
            at: now + ROUND_TRIP,
            verdict,
        };
        let work = self.dependency.latency.draw(random);
        let mut fails = random.f64() < self.dependency.error_rate;
        for effect in self.effects(now) {
            match effect {
                Effect::Rejects { share, verdict } if random.f64() < share => {
                    return Some(at_once(verdict));
                }
                Effect::Loses { share } if random.f64() < share => return None,
                Effect::Errs { share } => fails |= random.f64() < share,
                _ => {}
            }
        }
        let verdict = if fails {
            Verdict::TRANSIENT
        } else {
            Verdict::OK
        };
        Some(match self.serve(now, work) {
            Some(at) => Answer { at, verdict },
            None => at_once(Verdict::TRANSIENT),
        })
    }

    /// When `work` will be done, unless the queue is full.
    fn serve(&mut self, now: f64, work: f64) -> Option<f64> {
        let Some(workers) = self.dependency.workers else {
            return Some(self.finish(now, work));
        };
        let first_free = |busy: &BinaryHeap<Reverse<u64>>| Some(f64::from_bits(busy.peek()?.0));
        while first_free(&self.busy).is_some_and(|free| free <= now) {
            self.busy.pop();
        }
        while self.waiting.front().is_some_and(|start| *start <= now) {
            self.waiting.pop_front();
        }
        let mut start = now;
        if self.busy.len() >= workers as usize {
            let room = self
                .dependency
                .queue
                .map_or(usize::MAX, |room| room as usize);
            if self.waiting.len() >= room {
                return None;
            }
            start = f64::from_bits(self.busy.pop()?.0);
            self.waiting.push_back(start);
        }
        let done = self.finish(start, work);
        self.busy.push(Reverse(done.to_bits()));
        Some(done)
    }

    /// When `work` that starts at `now` ends, through every change of pace.
    fn finish(&self, mut now: f64, mut work: f64) -> f64 {
        loop {
            let factor = |effect| match effect {
                Effect::Slows { factor } => factor,
                _ => 1.0,
            };
            let slowness: f64 = self.effects(now).map(factor).product();
            let edges = self
                .incidents
                .iter()
                .flat_map(|(span, _)| [span.start, span.end]);
            let change = edges
                .filter(|&edge| edge > now)
                .fold(f64::INFINITY, f64::min);
            let done = now + work * slowness;
            if done <= change {
                return done;
            }
            (now, work) = (change, (work - (change - now) / slowness).max(0.0));
        }
    }

    fn effects(&self, now: f64) -> impl Iterator<Item = Effect> {
        let current = self
            .incidents
            .iter()
            .filter(move |(span, _)| span.contains(&now));
        current.map(|(_, effect)| *effect)
    }
}
