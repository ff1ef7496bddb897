//! What one service went through.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use super::Service;
use super::timeline::Timeline;

/// What one service went through in one run, with all its replicas together.
///
/// It counts the requests that come of calls which entered the graph before the run's end.
#[derive(Clone, PartialEq)]
pub struct ServiceReport {
    name: String,
    pub(super) timeline: Timeline,
    workers: Option<f64>,
    /// The requests that arrived in each step.
    pub(super) arrivals: Vec<u64>,
    pub(super) requests: u64,
    /// What `requests` would be if every call succeeded at once.
    pub(super) without_retries: f64,
    pub(super) turned_away: u64,
    pub(super) accepted: u64,
    /// The accepted requests whose answer reached a caller, and those that were successes.
    pub(super) delivered: u64,
    pub(super) succeeded: u64,
    pub(super) peak_queue: u64,
    busy_seconds: f64,
}

impl ServiceReport {
    /// The service's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How many requests were sent to it.
    pub fn requests(&self) -> u64 {
        self.requests
    }

    /// Its requests, over those that it would get if every call in the graph succeeded at
    /// once. Retries at every hop above it raise this; failures and breakers there lower it.
    pub fn load(&self) -> f64 {
        match self.requests {
            0 => 0.0,
            requests => requests as f64 / self.without_retries,
        }
    }

    /// The requests a second in its busiest step.
    pub fn peak_rate(&self) -> f64 {
        let rates = (0..self.arrivals.len()).map(|step| self.rate(step..step + 1));
        rates.fold(0.0, f64::max)
    }

    /// The share of requests that succeeded while their caller still waited: 1 if there were none.
    pub fn availability(&self) -> f64 {
        self.share(self.succeeded).unwrap_or(1.0)
    }

    /// The share of requests that found the queue full.
    pub fn turned_away(&self) -> f64 {
        self.share(self.turned_away).unwrap_or(0.0)
    }

    /// The share of requests that it accepted, but whose caller gave up before the answer.
    pub fn abandoned(&self) -> f64 {
        self.share(self.accepted - self.delivered).unwrap_or(0.0)
    }

    /// The most requests that waited for a worker at one replica.
    pub fn peak_queue(&self) -> u64 {
        self.peak_queue
    }

    /// The share of its workers' time that requests held, waits for other services included.
    /// `None` if it has no limit on workers.
    pub fn utilisation(&self) -> Option<f64> {
        let available = self.workers? * self.timeline.duration.as_secs_f64();
        Some((self.busy_seconds / available).min(1.0))
    }

    fn share(&self, count: u64) -> Option<f64> {
        (self.requests > 0).then(|| count as f64 / self.requests as f64)
    }

    pub(super) fn new(service: &Service, timeline: Timeline) -> Self {
        let workers = service.model.workers;
        Self {
            name: service.name.clone(),
            timeline,
            workers: workers.map(|workers| f64::from(workers) * f64::from(service.replicas)),
            arrivals: vec![0; timeline.len()],
            requests: 0,
            without_retries: 0.0,
            turned_away: 0,
            accepted: 0,
            delivered: 0,
            succeeded: 0,
            peak_queue: 0,
            busy_seconds: 0.0,
        }
    }

    pub(super) fn rate(&self, steps: Range<usize>) -> f64 {
        self.arrivals[steps.clone()].iter().sum::<u64>() as f64 / self.timeline.seconds_in(steps)
    }

    pub(super) fn count_request(&mut self, now: Duration, counted: bool) {
        self.requests += u64::from(counted);
        if now < self.timeline.duration {
            self.arrivals[self.timeline.floor(now)] += 1;
        }
    }

    /// A worker is busy from the second `at` until the run's end, unless it is freed.
    pub(super) fn occupy_worker(&mut self, at: f64) {
        self.busy_seconds += self.seconds_after(at);
    }

    pub(super) fn free_worker(&mut self, at: f64) {
        self.busy_seconds -= self.seconds_after(at);
    }

    fn seconds_after(&self, at: f64) -> f64 {
        (self.timeline.duration.as_secs_f64() - at).max(0.0)
    }
}

impl fmt::Debug for ServiceReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServiceReport")
            .field("name", &self.name)
            .field("requests", &self.requests)
            .field("load", &self.load())
            .field("availability", &self.availability())
            .field("turned_away", &self.turned_away())
            .field("abandoned", &self.abandoned())
            .field("peak_queue", &self.peak_queue)
            .finish_non_exhaustive()
    }
}
