//! A model of a dependency, and of what goes wrong with it.

use std::f64::consts::TAU;
use std::time::Duration;

use fastrand::Rng;

use crate::Verdict;

/// The 99th percentile of the standard normal distribution.
const Z_99: f64 = 2.326_347_874;

/// How long a dependency works on a request, not counting time in its queue.
#[derive(Clone, Debug)]
pub struct Latency(Shape);

#[derive(Clone, Debug)]
enum Shape {
    LogNormal { median: Duration, p99: Duration },
    Samples(Vec<Duration>),
}

impl Latency {
    /// Always `latency`.
    pub fn fixed(latency: Duration) -> Self {
        Self::samples([latency])
    }

    /// The long-tailed shape of most services, from two figures off a dashboard.
    pub fn log_normal(median: Duration, p99: Duration) -> Self {
        Self(Shape::LogNormal { median, p99 })
    }

    /// One of `samples` at random: latencies that you measured, say.
    pub fn samples(samples: impl IntoIterator<Item = Duration>) -> Self {
        Self(Shape::Samples(samples.into_iter().collect()))
    }

    /// In seconds.
    pub(super) fn draw(&self, random: &mut Rng) -> f64 {
        match &self.0 {
            Shape::Samples(samples) => random.choice(samples).map_or(0.0, Duration::as_secs_f64),
            Shape::LogNormal { median, p99 } => {
                let radius = (2.0 * exponential(random)).sqrt();
                let normal = radius * (TAU * random.f64()).cos();
                median.as_secs_f64() * (sigma(*median, *p99) * normal).exp()
            }
        }
    }

    /// In seconds.
    fn mean(&self) -> f64 {
        match &self.0 {
            Shape::Samples(samples) => {
                samples.iter().map(Duration::as_secs_f64).sum::<f64>() / samples.len() as f64
            }
            Shape::LogNormal { median, p99 } => {
                median.as_secs_f64() * (sigma(*median, *p99).powi(2) / 2.0).exp()
            }
        }
    }

    fn problem(&self) -> Option<&'static str> {
        match &self.0 {
            Shape::Samples(samples) if samples.is_empty() => {
                Some("`Latency::samples` needs at least one sample")
            }
            Shape::LogNormal { median, p99 } if median.is_zero() || p99 < median => {
                Some("`Latency::log_normal` needs a median above zero, and a p99 of at least that")
            }
            _ => None,
        }
    }
}

fn sigma(median: Duration, p99: Duration) -> f64 {
    p99.div_duration_f64(median).ln() / Z_99
}

/// A draw from the exponential distribution whose mean is 1.
pub(super) fn exponential(random: &mut Rng) -> f64 {
    -(1.0 - random.f64()).ln()
}

/// A dependency on a normal day.
///
/// Like most servers, it does not notice that a caller has given up: a request
/// that it has accepted keeps its place in the queue, and is worked on in full.
#[derive(Clone, Debug)]
#[must_use]
pub struct Dependency {
    pub(super) latency: Latency,
    pub(super) error_rate: f64,
    pub(super) workers: Option<u32>,
    pub(super) queue: Option<u32>,
}

impl Dependency {
    /// One that never fails, and serves any number of requests at once.
    pub fn new(latency: Latency) -> Self {
        Self {
            latency,
            error_rate: 0.0,
            workers: None,
            queue: None,
        }
    }

    /// The share of requests, from 0 to 1, that it works on and then fails as transient.
    pub fn error_rate(mut self, share: f64) -> Self {
        self.error_rate = share;
        self
    }

    /// How many requests it works on at once. The rest wait, first come first served.
    pub fn workers(mut self, workers: u32) -> Self {
        self.workers = Some(workers);
        self
    }

    /// How many requests may wait for a worker. It fails any more at once, as
    /// transient, like a 503. Default: no bound.
    pub fn queue(mut self, length: u32) -> Self {
        self.queue = Some(length);
        self
    }

    /// The requests that it can finish in a second: its workers over its mean
    /// latency. `None` if that has no bound.
    pub fn capacity(&self) -> Option<f64> {
        let capacity = f64::from(self.workers?) / self.latency.mean();
        capacity.is_finite().then_some(capacity)
    }

    pub(super) fn problems(&self) -> impl Iterator<Item = &'static str> {
        [
            self.latency.problem(),
            (!is_share(self.error_rate))
                .then_some("`error_rate` must be from 0 to 1: for 10%, write 0.1"),
            (self.workers == Some(0)).then_some("`workers` must be at least 1"),
            (self.queue.is_some() && self.workers.is_none())
                .then_some("nothing waits in a `queue` unless `workers` is set: set it"),
        ]
        .into_iter()
        .flatten()
    }
}

/// A median of 20 ms and a p99 of 100 ms, with no errors and no limit.
impl Default for Dependency {
    fn default() -> Self {
        let millis = Duration::from_millis;
        Self::new(Latency::log_normal(millis(20), millis(100)))
    }
}

fn is_share(share: f64) -> bool {
    (0.0..=1.0).contains(&share)
}

/// Something that goes wrong with a dependency for a while. Incidents may overlap.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Incident(pub(super) Effect);

#[derive(Clone, Copy, Debug)]
pub(super) enum Effect {
    Rejects { share: f64, verdict: Verdict },
    Loses { share: f64 },
    Errs { share: f64 },
    Slows { factor: f64 },
}

impl Incident {
    /// Every new request fails at once, as transient: a refused connection.
    pub const fn outage() -> Self {
        Self::rejects(1.0, Verdict::TRANSIENT)
    }

    /// This share of new requests fails at once with `verdict`: a 429 with a
    /// `Retry-After`, say.
    pub const fn rejects(share: f64, verdict: Verdict) -> Self {
        Self(Effect::Rejects { share, verdict })
    }

    /// This share of new requests is worked on and then fails as transient: a brownout.
    pub const fn errors(share: f64) -> Self {
        Self(Effect::Errs { share })
    }

    /// This share of new requests is never answered: a network that drops them.
    pub const fn loses(share: f64) -> Self {
        Self(Effect::Loses { share })
    }

    /// Work takes `factor` times as long, so a capacity shrinks by as much.
    pub const fn slow(factor: f64) -> Self {
        Self(Effect::Slows { factor })
    }

    /// All work stops, and resumes afterwards: a long pause or a held lock.
    /// Requests are still accepted.
    pub const fn stall() -> Self {
        Self::slow(f64::INFINITY)
    }

    pub(super) fn problem(&self) -> Option<&'static str> {
        match self.0 {
            Effect::Rejects { verdict, .. } if verdict.is_ok() || verdict.is_self_imposed() => {
                Some("a dependency rejects as transient, throttled or permanent: use one of those")
            }
            Effect::Rejects { share, .. } | Effect::Loses { share } | Effect::Errs { share } => {
                (!is_share(share))
                    .then_some("an incident's share must be from 0 to 1: for 10%, write 0.1")
            }
            Effect::Slows { factor } => (factor.is_nan() || factor < 1.0)
                .then_some("the factor of `Incident::slow` must be at least 1"),
        }
    }
}
