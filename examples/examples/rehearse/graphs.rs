//! The incidents that cross services, the variants that go through them, and their targets.

use std::time::Duration;

use nresilience::testing::simulator::{
    Client, Dependency, Edge, Entry, Graph, GraphRun, Incident, Latency, Load, Service, Simulation,
    Variant,
};
use nresilience::{Criticality, Policy, PolicyBuilder};

use super::cases::{secs, shedding};

/// The entry whose users wait for their answers.
pub(crate) const USERS: &str = "users";
const BACKFILL: &str = "backfill";

/// A graph, and the attempt timeout on every edge in it but the batch's.
pub(crate) struct GraphCase {
    pub(crate) name: &'static str,
    pub(crate) graph: Graph,
    pub(crate) attempt_timeout: Duration,
}

/// A service that does little but call others.
pub(crate) fn thin() -> Dependency {
    let millis = Duration::from_millis;
    Dependency::new(Latency::log_normal(millis(2), millis(10)))
}

/// Five minutes each. A leaf has a median of 20 ms and a p99 of 100 ms, so each of its
/// workers finishes 39 requests a second.
pub(crate) fn graph_cases() -> [GraphCase; 4] {
    let new = |title: &str| Graph::new(title, secs(300));
    let users = |processes, rate| {
        Entry::new(USERS)
            .processes(processes)
            .load(Load::per_second(rate))
    };
    let leaf = |name, workers, queue| {
        Service::new(name, Dependency::default().workers(workers).queue(queue))
    };
    let tier = |name| Service::new(name, thin().workers(200).queue(1000)).replicas(4);
    let batch = Load::batch(40_000, 500).criticality(Criticality::Sheddable);
    let case = |name, attempt_timeout, graph| GraphCase {
        name,
        graph,
        attempt_timeout,
    };
    [
        case(
            "slow-leaf",
            secs(1),
            new("A database three hops down is 3 times slower for 60 s")
                .entry(users(10, 400.0).call("web"))
                .service(tier("web").call("orders"))
                .service(tier("orders").call("database"))
                .service(leaf("database", 16, 2000))
                .incident("database", secs(60)..secs(120), Incident::slow(3.0)),
        ),
        case(
            "fleet",
            secs(1),
            new("100 processes meet a server that is down for 30 s, then at half speed for 20 s")
                .entry(users(100, 1000.0).call("server"))
                .service(leaf("server", 32, 5000))
                .incident("server", secs(60)..secs(90), Incident::outage())
                .incident("server", secs(90)..secs(110), Incident::slow(2.0)),
        ),
        case(
            "hang",
            secs(10),
            new("An optional dependency hangs for 60 s")
                .entry(users(10, 400.0).call("web"))
                .service(tier("web").fan_out([
                    Edge::to("catalogue"),
                    Edge::to("reviews").share(0.5).optional(),
                ]))
                .service(leaf("catalogue", 16, 2000))
                .service(leaf("reviews", 16, 2000))
                .incident("reviews", secs(60)..secs(120), Incident::loses(1.0)),
        ),
        case(
            "batch",
            secs(10),
            new("A batch of 40,000 items, 500 at once, runs beside interactive calls")
                .entry(users(10, 300.0).call("orders"))
                .entry(
                    Entry::new(BACKFILL)
                        .load(batch.during(secs(60)..secs(240)))
                        .call("orders"),
                )
                .service(tier("orders").call("database"))
                .service(leaf("database", 16, 300)),
        ),
    ]
}

pub(crate) struct GraphPolicies {
    once: Policy,
    plain: Policy,
    default: Policy,
    http: Policy,
    ambient: Policy,
    batch: Option<Policy>,
}

impl GraphPolicies {
    pub(crate) fn new(case: &GraphCase) -> Self {
        let build = |builder: PolicyBuilder| {
            let builder = builder.deadline(secs(30));
            builder.attempt_timeout(case.attempt_timeout).build()
        };
        let plain = Policy::builder().no_budget();
        Self {
            once: build(plain.name("no retries").attempts(1)),
            plain: build(plain.name("three plain retries").attempts(4)),
            default: build(Policy::builder().name("\"default\" preset")),
            http: build(Policy::http().name("\"http\" preset")),
            ambient: build(
                Policy::http()
                    .ambient_deadline(true)
                    .ambient_criticality(true),
            ),
            batch: (case.name == "batch").then(|| Policy::batch().build()),
        }
    }

    /// The two baselines, two presets, and the second with what services can tell one another.
    pub(crate) fn variants(&self) -> [Variant<'_>; 5] {
        let [once, plain, default, http, ambient] = [
            &self.once,
            &self.plain,
            &self.default,
            &self.http,
            &self.ambient,
        ]
        .map(Variant::new);
        let informed = ambient.send_retry_advice().label("\"http\" with options");
        let Some(batch) = &self.batch else {
            return [once, plain, default, http, informed];
        };
        let informed = informed.calls_from("orders", shedding(Client::new(&self.ambient)));
        let [default, http, informed] =
            [default, http, informed].map(|variant| variant.calls_from(BACKFILL, batch));
        [once, plain, default, http, informed]
    }
}

/// The targets that the variants on presets miss with one seed.
pub(crate) fn graph_misses(runs: &[&GraphRun]) -> Vec<String> {
    let [once, plain, on_presets @ ..] = runs else {
        return vec!["there are no baselines".into()];
    };
    let mut misses = Vec::new();
    for run in on_presets {
        let entries = run.entries().zip(once.entries().zip(plain.entries()));
        for (entry, (once, plain)) in entries {
            let mut require = |met: bool, miss: &str| {
                misses.extend((!met).then(|| format!("{}: {} {miss}", run.label(), entry.label())));
            };
            let is_near = |other: &Simulation| entry.availability() >= other.availability() - 0.01;
            require(is_near(once), "over 1 point below no retries");
            require(is_near(plain), "over 1 point below plain retries");
            let recovers = entry.label() != USERS || entry.time_to_recover().is_some();
            require(recovers, "do not recover");
        }
    }
    misses
}
