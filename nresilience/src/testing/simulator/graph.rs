//! A system of services: who calls whom, the load, and what goes wrong when.

use std::ops::Range;
use std::time::Duration;

use super::topology::Topology;
use super::{
    Entry, GraphComparison, GraphRun, Incident, InvalidScenario, Runs, Service, Variant, engine,
};

/// Services that call one another, the entries that load them, and their incidents.
///
/// The policies are not part of it, so that several [`Variant`]s can be run on one graph.
///
/// ```
/// use nresilience::Policy;
/// use nresilience::testing::simulator::{Dependency, Entry, Graph, Incident, Load, Service};
/// use std::time::Duration;
///
/// static PLAIN: Policy = Policy::builder().attempts(3).no_budget().build();
///
/// let secs = Duration::from_secs;
/// let shop = Graph::new("The database is down", secs(10))
///     .entry(Entry::new("app").load(Load::per_second(5.0)).call("web"))
///     .service(Service::new("web", Dependency::default()).call("orders"))
///     .service(Service::new("orders", Dependency::default()).call("database"))
///     .service(Service::new("database", Dependency::default()))
///     .incident("database", secs(0)..Duration::MAX, Incident::outage());
///
/// let run = shop.run(&PLAIN)?;
/// println!("{run}");
/// assert_eq!(run.service("database").unwrap().load(), 27.0);
/// # Ok::<_, nresilience::testing::simulator::InvalidScenario>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Graph {
    pub(super) title: String,
    pub(super) duration: Duration,
    pub(super) entries: Vec<Entry>,
    pub(super) services: Vec<Service>,
    pub(super) incidents: Vec<PlacedIncident>,
    pub(super) seed: u64,
}

#[derive(Clone, Debug)]
pub(super) struct PlacedIncident {
    pub(super) service: String,
    /// Without one, it strikes all.
    pub(super) replica: Option<u32>,
    pub(super) span: Range<Duration>,
    pub(super) incident: Incident,
}

impl Graph {
    /// An empty graph, whose runs last for `duration`.
    pub fn new(title: impl Into<String>, duration: Duration) -> Self {
        Self {
            title: title.into(),
            duration,
            entries: Vec::new(),
            services: Vec::new(),
            incidents: Vec::new(),
            seed: 0,
        }
    }

    /// Adds a place where calls enter.
    pub fn entry(mut self, entry: Entry) -> Self {
        self.entries.push(entry);
        self
    }

    /// Adds a service. It may come before or after those that call it.
    pub fn service(mut self, service: Service) -> Self {
        self.services.push(service);
        self
    }

    /// Adds an incident at every replica of `service` for `span`, counted from the start.
    pub fn incident(
        self,
        service: impl Into<String>,
        span: Range<Duration>,
        incident: Incident,
    ) -> Self {
        self.place(service.into(), None, span, incident)
    }

    /// Adds an incident at one replica of `service`. Replicas are numbered from 0.
    pub fn replica_incident(
        self,
        service: impl Into<String>,
        replica: u32,
        span: Range<Duration>,
        incident: Incident,
    ) -> Self {
        self.place(service.into(), Some(replica), span, incident)
    }

    fn place(
        mut self,
        service: String,
        replica: Option<u32>,
        span: Range<Duration>,
        incident: Incident,
    ) -> Self {
        self.incidents.push(PlacedIncident {
            service,
            replica,
            span,
            incident,
        });
        self
    }

    /// Fixes the arrivals, the services' luck and the jitter in [`run`](Self::run). Default: 0.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = seed;
        self
    }

    /// Its title.
    pub fn title(&self) -> &str {
        &self.title
    }

    /// Runs it once for a [`Variant`], or with one `&Policy` or [`Client`](super::Client)
    /// on every edge.
    ///
    /// It blocks, and may be called inside or outside a runtime. The policies'
    /// listeners, and any global subscriber or recorder, hear the simulated calls.
    ///
    /// # Errors
    ///
    /// Lists everything that is wrong with the graph, or else with the variant.
    pub fn run<'a>(&self, variant: impl Into<Variant<'a>>) -> Result<GraphRun, InvalidScenario> {
        let (topology, variant) = (Topology::of(self)?, variant.into());
        Ok(engine::run(&variant.wire(&topology)?, self.seed))
    }

    /// Runs it for each variant with each of `seeds`, such as `1..=5`.
    ///
    /// With one seed, all variants get the same calls at the same times in the same
    /// processes, and the same luck for as long as no attempt is repeated.
    ///
    /// # Errors
    ///
    /// Lists everything that is wrong with the graph, or else with the first variant
    /// that is wrong, before anything runs. There must be a variant and a seed.
    pub fn compare<'a>(
        &self,
        variants: impl IntoIterator<Item: Into<Variant<'a>>>,
        seeds: impl IntoIterator<Item = u64>,
    ) -> Result<GraphComparison, InvalidScenario> {
        const MOST_SEEDS: usize = 10_000;
        let topology = Topology::of(self)?;
        let variants: Vec<_> = variants.into_iter().map(Into::into).collect();
        let seeds: Vec<_> = seeds.into_iter().take(MOST_SEEDS + 1).collect();
        if variants.is_empty() || !(1..=MOST_SEEDS).contains(&seeds.len()) {
            let problem = "a comparison needs at least one variant, and from 1 to 10,000 seeds";
            return Err(InvalidScenario(vec![problem.into()]));
        }
        let wirings = variants.iter().map(|variant| variant.wire(&topology));
        let wirings = wirings.collect::<Result<Vec<_>, _>>()?;
        let runs = |wiring| {
            Runs(
                seeds
                    .iter()
                    .map(|&seed| engine::run(wiring, seed))
                    .collect(),
            )
        };
        Ok(GraphComparison {
            graph: self.clone(),
            variants: wirings.iter().map(runs).collect(),
        })
    }

    /// The spans of its incidents and surges.
    pub(super) fn disturbances(&self) -> impl Iterator<Item = &Range<Duration>> {
        let loads = self.entries.iter().flat_map(|entry| &entry.loads);
        let incidents = self.incidents.iter().map(|placed| &placed.span);
        incidents.chain(loads.filter_map(|load| load.during.as_ref()))
    }

    /// From the start of the first incident or surge to the end of the last.
    pub(super) fn disturbed(&self) -> Option<Range<Duration>> {
        (self.disturbances().cloned())
            .reduce(|all, one| all.start.min(one.start)..all.end.max(one.end))
    }
}
