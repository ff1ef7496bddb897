//! What is counted during a run.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::time::Instant;

use super::Engine;
use crate::sync::lock;
use crate::testing::simulator::simulation::Switch;
use crate::testing::simulator::timeline::Timeline;
use crate::testing::simulator::topology::{Role, Topology};
use crate::testing::simulator::variant::Wiring;
use crate::testing::simulator::{GraphRun, ServiceReport, Simulation};
use crate::{Criticality, EventKind, StopReason};

pub(super) struct Ledger {
    pub(super) entries: Vec<Simulation>,
    pub(super) edges: Vec<Simulation>,
    services: Vec<ServiceReport>,
    /// The calls, at entries and on edges, that began in time and have not ended.
    pub(super) unfinished: u64,
}

impl Ledger {
    pub(super) fn new(topology: &Topology<'_>) -> Self {
        let Topology {
            graph,
            nodes,
            edges,
        } = topology;
        let (timeline, error_rates) = (Timeline::new(graph.duration), topology.error_rates());
        let calls = |label, node: usize| {
            Simulation::new(label, timeline, graph.disturbed(), error_rates[node])
        };
        let edge = |&(from, to): &(usize, usize)| {
            calls(format!("{} → {}", nodes[from].name, nodes[to].name), to)
        };
        let services = nodes.iter().filter_map(|node| match node.role {
            Role::Entry(_) => None,
            Role::Service(service) => Some(ServiceReport::new(service, timeline)),
        });
        Self {
            entries: (0..graph.entries.len())
                .map(|node| calls(nodes[node].name.to_owned(), node))
                .collect(),
            edges: edges.iter().map(edge).collect(),
            services: services.collect(),
            unfinished: 0,
        }
    }

    pub(super) fn service(&mut self, node: usize) -> &mut ServiceReport {
        &mut self.services[node - self.entries.len()]
    }

    pub(super) fn conclude(
        mut self,
        wiring: &Wiring<'_>,
        seed: u64,
        breakers: &BreakerLog,
    ) -> GraphRun {
        let (Topology { nodes, edges, .. }, switches) = (wiring.topology, lock(&breakers.switches));
        for (node, entry) in self.entries.iter_mut().enumerate() {
            entry.conclude(switches.iter().filter(|it| edges[it.edge].0 == node));
        }
        for (edge, link) in self.edges.iter_mut().zip(&wiring.links) {
            edge.conclude(switches.iter().filter(|it| it.edge == link.breaker));
        }
        let due = (wiring.topology).without_retries(|entry| self.entries[entry].calls() as f64);
        for (service, due) in self.services.iter_mut().zip(&due[self.entries.len()..]) {
            service.without_retries = *due;
        }
        let names = |&(from, to): &(usize, usize)| (nodes[from].name.into(), nodes[to].name.into());
        GraphRun {
            label: wiring.label.to_owned(),
            seed,
            entries: self.entries,
            edges: edges.iter().map(names).zip(self.edges).collect(),
            services: self.services,
        }
    }
}

/// Where a call is counted.
#[derive(Clone, Copy)]
pub(super) enum Account {
    Entry(usize),
    Edge(usize),
}

/// Counts a call that began in time when it ends, or when the end of the overtime drops it.
pub(super) struct OpenCall<'a, 'b> {
    engine: &'a Engine<'b>,
    account: Account,
    began: Duration,
    level: Criticality,
    reason: Option<StopReason>,
}

impl<'a, 'b> OpenCall<'a, 'b> {
    pub(super) fn begin(engine: &'a Engine<'b>, account: Account, level: Criticality) -> Self {
        let call = Self {
            engine,
            account,
            began: engine.now(),
            level,
            reason: None,
        };
        engine.ledger.borrow_mut().unfinished += u64::from(call.is_counted());
        call
    }

    pub(super) fn is_counted(&self) -> bool {
        self.began < self.engine.duration
    }

    pub(super) fn end(mut self, reason: StopReason) {
        self.reason = Some(reason);
    }
}

impl Drop for OpenCall<'_, '_> {
    fn drop(&mut self) {
        if self.is_counted() {
            let mut ledger = self.engine.ledger.borrow_mut();
            ledger.unfinished -= 1;
            let calls = match self.account {
                Account::Entry(node) => &mut ledger.entries[node],
                Account::Edge(edge) => &mut ledger.edges[edge],
            };
            let latency = self.engine.now().saturating_sub(self.began);
            calls.count_call(self.began, self.level, self.reason, latency);
        }
    }
}

/// When breakers opened and closed. An event does not say which edge it is from, so
/// each call says so before it is polled.
pub(super) struct BreakerLog {
    began: Instant,
    edge: AtomicUsize,
    switches: Mutex<Vec<Switch>>,
}

impl BreakerLog {
    pub(super) fn new(began: Instant) -> Self {
        Self {
            began,
            edge: AtomicUsize::new(0),
            switches: Mutex::default(),
        }
    }

    pub(super) fn expect(&self, edge: usize) {
        self.edge.store(edge, Ordering::Relaxed);
    }

    pub(super) fn hear(&self, process: usize, event: EventKind) {
        let opened = match event {
            EventKind::BreakerOpened { .. } => true,
            EventKind::BreakerClosed { .. } => false,
            _ => return,
        };
        lock(&self.switches).push(Switch {
            at: self.began.elapsed(),
            process,
            edge: self.edge.load(Ordering::Relaxed),
            opened,
        });
    }
}
