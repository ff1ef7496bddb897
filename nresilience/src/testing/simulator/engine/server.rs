//! One replica of a service: its incidents, workers and queue.
//!
//! Times are exact seconds from the start of the run. Timers tick in milliseconds, so a
//! worker hands the exact time on to its next request, and rounding costs no capacity.

use std::collections::VecDeque;
use std::ops::Range;

use fastrand::Rng;
use tokio::sync::oneshot;

use super::Place;
use crate::testing::simulator::dependency::Effect;
use crate::testing::simulator::{Graph, Service};
use crate::{Criticality, Deadline, Verdict};

pub(super) struct Replica<'a> {
    pub(super) service: &'a Service,
    incidents: Vec<(Range<f64>, Effect)>,
    busy: u32,
    queue: VecDeque<Request>,
}

pub(super) struct Request {
    pub(super) place: Place,
    pub(super) arrived: f64,
    pub(super) work: Work,
    pub(super) level: Criticality,
    pub(super) deadline: Deadline,
    pub(super) origin: Origin,
    pub(super) luck: Rng,
    pub(super) reply: oneshot::Sender<Verdict>,
}

/// What a request has from the call at the entry that it comes of.
#[derive(Clone, Copy)]
pub(super) struct Origin {
    /// Whether that call began in time.
    pub(super) counted: bool,
    /// The seed that decides which calls it makes. All attempts of a call have the same.
    pub(super) route: u64,
}

/// What the service itself does for a request.
#[derive(Clone, Copy)]
pub(super) struct Work {
    pub(super) seconds: f64,
    pub(super) fails: bool,
}

/// What the incidents of the moment make of a new request.
pub(super) enum Fate {
    Arrives(Work),
    Rejected(Verdict),
    Lost,
}

pub(super) enum Admission {
    Starts(Request),
    /// With the length of the queue.
    Waits(usize),
    QueueFull,
}

impl<'a> Replica<'a> {
    pub(super) fn new(service: &'a Service, number: u32, graph: &Graph) -> Self {
        let incidents = (graph.incidents.iter())
            .filter(|it| it.service == service.name && it.replica.is_none_or(|it| it == number))
            .map(|it| {
                (
                    it.span.start.as_secs_f64()..it.span.end.as_secs_f64(),
                    it.incident.0,
                )
            });
        Self {
            service,
            incidents: incidents.collect(),
            busy: 0,
            queue: VecDeque::new(),
        }
    }

    pub(super) fn draw_fate(&self, now: f64, random: &mut Rng) -> Fate {
        let seconds = self.service.model.latency.draw(random);
        let mut fails = random.f64() < self.service.model.error_rate;
        for effect in self.effects(now) {
            match effect {
                Effect::Rejects { share, verdict } if random.f64() < share => {
                    return Fate::Rejected(verdict);
                }
                Effect::Loses { share } if random.f64() < share => return Fate::Lost,
                Effect::Errs { share } => fails |= random.f64() < share,
                _ => {}
            }
        }
        Fate::Arrives(Work { seconds, fails })
    }

    pub(super) fn admit(&mut self, request: Request) -> Admission {
        let model = &self.service.model;
        if model.workers.is_none_or(|workers| self.busy < workers) {
            self.busy += 1;
            Admission::Starts(request)
        } else if (model.queue).is_none_or(|room| self.queue.len() < room as usize) {
            self.queue.push_back(request);
            Admission::Waits(self.queue.len())
        } else {
            Admission::QueueFull
        }
    }

    /// A worker has finished. Gives the request that it goes on to.
    pub(super) fn release(&mut self) -> Option<Request> {
        let next = self.queue.pop_front();
        self.busy -= u32::from(next.is_none());
        next
    }

    /// When `work` that starts at `now` ends, through every change of pace.
    pub(super) fn finish(&self, mut now: f64, mut work: f64) -> f64 {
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
