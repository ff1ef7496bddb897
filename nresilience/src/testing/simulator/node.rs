//! The parts of a graph: entries, services, and the edges between them.

use std::time::Duration;

use super::{Dependency, Load};

/// What a process does for each request: stages in sequence, each of calls made at once.
pub(super) type Stages = Vec<Vec<Edge>>;

/// A call to a service. A service's name converts into one.
#[derive(Clone, Debug)]
#[must_use]
pub struct Edge {
    pub(super) to: String,
    pub(super) share: f64,
    pub(super) is_optional: bool,
}

impl Edge {
    /// A call that every request makes, and cannot do without.
    pub fn to(service: impl Into<String>) -> Self {
        Self {
            to: service.into(),
            share: 1.0,
            is_optional: false,
        }
    }

    /// Only this share of requests, from 0 to 1, makes the call: those that miss a cache, say.
    /// A request that is retried makes the same calls each time.
    pub fn share(mut self, share: f64) -> Self {
        self.share = share;
        self
    }

    /// The request goes on if the call fails. It still waits for the call to end.
    pub fn optional(mut self) -> Self {
        self.is_optional = true;
        self
    }
}

impl<Name: AsRef<str>> From<Name> for Edge {
    fn from(service: Name) -> Self {
        Self::to(service.as_ref())
    }
}

/// Where calls enter a [`Graph`](super::Graph): client processes, and the load that they share.
#[derive(Clone, Debug)]
#[must_use]
pub struct Entry {
    pub(super) name: String,
    pub(super) processes: u32,
    pub(super) loads: Vec<Load>,
    pub(super) stages: Stages,
}

impl Entry {
    /// One process, with no load and no calls yet.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            processes: 1,
            loads: Vec::new(),
            stages: Vec::new(),
        }
    }

    /// How many processes share the load. Each has its own breakers, budgets and limiters.
    pub fn processes(mut self, processes: u32) -> Self {
        self.processes = processes;
        self
    }

    /// Adds load, for all the processes together.
    pub fn load(mut self, load: Load) -> Self {
        self.loads.push(load);
        self
    }

    /// Adds a call, which is made once the earlier ones have succeeded.
    pub fn call(self, edge: impl Into<Edge>) -> Self {
        self.fan_out([edge])
    }

    /// Adds calls that are made at once and all waited for, as with `join!`.
    pub fn fan_out(mut self, edges: impl IntoIterator<Item: Into<Edge>>) -> Self {
        self.stages
            .push(edges.into_iter().map(Into::into).collect());
        self
    }
}

/// A server in a [`Graph`](super::Graph), which may call others.
///
/// For each request it does its own work, then makes its calls, then answers. A request
/// holds its worker for all of that time, and goes on even if its caller has given up.
#[derive(Clone, Debug)]
#[must_use]
pub struct Service {
    pub(super) name: String,
    pub(super) model: Dependency,
    pub(super) replicas: u32,
    pub(super) reserve: Duration,
    pub(super) stages: Stages,
}

impl Service {
    /// One replica that calls nothing. `model` gives the latency and error rate of its
    /// own work, and the workers and queue of each replica.
    pub fn new(name: impl Into<String>, model: Dependency) -> Self {
        Self {
            name: name.into(),
            model,
            replicas: 1,
            reserve: Duration::ZERO,
            stages: Vec::new(),
        }
    }

    /// How many processes run it. Each attempt goes to one at random. Each has its own
    /// workers and queue, and its own breakers, budgets and limiters for the calls that it makes.
    pub fn replicas(mut self, replicas: u32) -> Self {
        self.replicas = replicas;
        self
    }

    /// How much it takes off its caller's deadline, as the server layer's `reserve` does.
    /// Default: zero.
    pub fn reserve(mut self, reserve: Duration) -> Self {
        self.reserve = reserve;
        self
    }

    /// Adds a call, which is made once the earlier ones have succeeded.
    pub fn call(self, edge: impl Into<Edge>) -> Self {
        self.fan_out([edge])
    }

    /// Adds calls that are made at once and all waited for, as with `join!`.
    pub fn fan_out(mut self, edges: impl IntoIterator<Item: Into<Edge>>) -> Self {
        self.stages
            .push(edges.into_iter().map(Into::into).collect());
        self
    }
}
