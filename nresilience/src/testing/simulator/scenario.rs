//! One client and one dependency: the load, and what goes wrong when.

use std::ops::Range;
use std::time::Duration;

use super::topology::Topology;
use super::{
    Client, Comparison, Dependency, Entry, Graph, Incident, InvalidScenario, Load, Service,
    Simulation, Variant, engine,
};

/// A dependency, the load on it, and its incidents. See the [module](super) for an example.
///
/// It is the smallest [`Graph`]: one process that calls one service.
#[derive(Clone, Debug)]
#[must_use]
pub struct Scenario {
    pub(super) title: String,
    pub(super) duration: Duration,
    pub(super) dependency: Dependency,
    pub(super) loads: Vec<Load>,
    pub(super) incidents: Vec<(Range<Duration>, Incident)>,
    pub(super) seed: u64,
}

impl Scenario {
    /// A scenario that lasts for `duration`, with the [default](Dependency::default)
    /// dependency and no load yet.
    pub fn new(title: impl Into<String>, duration: Duration) -> Self {
        Self {
            title: title.into(),
            duration,
            dependency: Dependency::default(),
            loads: Vec::new(),
            incidents: Vec::new(),
            seed: 0,
        }
    }

    /// The dependency that the calls go to.
    pub fn dependency(mut self, dependency: Dependency) -> Self {
        self.dependency = dependency;
        self
    }

    /// Adds calls. Give it several for a mix of criticalities, or for a surge.
    pub fn load(mut self, load: Load) -> Self {
        self.loads.push(load);
        self
    }

    /// Adds an incident for `span`, counted from the start.
    pub fn incident(mut self, span: Range<Duration>, incident: Incident) -> Self {
        self.incidents.push((span, incident));
        self
    }

    /// Fixes the arrivals, the dependency's luck and the policy's jitter. Default: 0.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = seed;
        self
    }

    /// Its title.
    pub fn title(&self) -> &str {
        &self.title
    }

    /// Runs it for a `&Policy` or a [`Client`].
    ///
    /// It blocks, and may be called inside or outside a runtime. The policy's
    /// listener, and any global subscriber or recorder, hear the simulated calls.
    ///
    /// # Errors
    ///
    /// Lists everything that is wrong with the scenario.
    pub fn run<'a>(&self, client: impl Into<Client<'a>>) -> Result<Simulation, InvalidScenario> {
        let graph = self.graph();
        simulate(&Topology::of(&graph)?, client.into())
    }

    /// Runs it for each client in turn. All get the same calls at the same times,
    /// and the same luck on each call's first attempt.
    ///
    /// # Errors
    ///
    /// Lists everything that is wrong with the scenario.
    pub fn compare<'a>(
        &self,
        clients: impl IntoIterator<Item: Into<Client<'a>>>,
    ) -> Result<Comparison, InvalidScenario> {
        let graph = self.graph();
        let topology = Topology::of(&graph)?;
        let runs = (clients.into_iter()).map(|client| simulate(&topology, client.into()));
        Ok(Comparison {
            scenario: self.clone(),
            simulations: runs.collect::<Result<_, _>>()?,
        })
    }

    pub(super) fn graph(&self) -> Graph {
        const DEPENDENCY: &str = "dependency";
        let caller = Entry::new("client").call(DEPENDENCY);
        let graph = Graph::new(&self.title, self.duration)
            .seed(self.seed)
            .entry(self.loads.iter().cloned().fold(caller, Entry::load))
            .service(Service::new(DEPENDENCY, self.dependency.clone()));
        (self.incidents.iter()).fold(graph, |graph, (span, incident)| {
            graph.incident(DEPENDENCY, span.clone(), *incident)
        })
    }
}

/// What `client` experiences on the only edge.
fn simulate(topology: &Topology<'_>, client: Client<'_>) -> Result<Simulation, InvalidScenario> {
    let (label, variant) = (client.label.clone(), Variant::new(client));
    let mut run = engine::run(&variant.wire(topology)?, topology.graph.seed);
    let (_, simulation) = run.edges.swap_remove(0);
    Ok(simulation.labelled(label))
}
