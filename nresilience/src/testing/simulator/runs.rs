//! What came of a graph: one run, the runs of a variant, and variants side by side.

use std::{fmt, slice};

use super::{Graph, ServiceReport, Simulation, graph_table, picture, table};
use crate::StopReason;

/// What came of one variant with one seed. It prints as tables.
#[derive(Clone, Debug, PartialEq)]
pub struct GraphRun {
    pub(super) label: String,
    pub(super) seed: u64,
    pub(super) entries: Vec<Simulation>,
    pub(super) edges: Vec<((String, String), Simulation)>,
    pub(super) services: Vec<ServiceReport>,
}

impl GraphRun {
    /// The label of its variant.
    pub fn label(&self) -> &str {
        &self.label
    }

    /// The seed with which [`Graph::run`] gives this result.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// The share of calls that succeeded, at all entries together: 1 if there were none.
    pub fn availability(&self) -> f64 {
        let sum = |count: fn(&Simulation) -> u64| self.entries.iter().map(count).sum::<u64>();
        match sum(Simulation::calls) {
            0 => 1.0,
            calls => sum(|entry| entry.stopped(StopReason::Succeeded)) as f64 / calls as f64,
        }
    }

    /// What the users of an entry experienced, if there is one of that name.
    ///
    /// A call succeeds if each of the entry's edges that is not optional does. Otherwise it
    /// has the stop reason of the first that failed. Its attempts are those of all its edges.
    pub fn entry(&self, name: &str) -> Option<&Simulation> {
        self.entries().find(|entry| entry.label() == name)
    }

    /// The calls that all processes of `caller` made to `service`, if there is such an edge.
    pub fn edge(&self, caller: &str, service: &str) -> Option<&Simulation> {
        let mut edges = self.edges();
        edges.find_map(|(from, to, calls)| ((from, to) == (caller, service)).then_some(calls))
    }

    /// What a service went through, if there is one of that name.
    pub fn service(&self, name: &str) -> Option<&ServiceReport> {
        self.services().find(|service| service.name() == name)
    }

    /// Every entry, in the order given.
    pub fn entries(&self) -> impl Iterator<Item = &Simulation> {
        self.entries.iter()
    }

    /// Every edge, with the names of its caller and its service.
    pub fn edges(&self) -> impl Iterator<Item = (&str, &str, &Simulation)> {
        (self.edges.iter()).map(|((from, to), calls)| (from.as_str(), to.as_str(), calls))
    }

    /// Every service, each after those that call it.
    pub fn services(&self) -> impl Iterator<Item = &ServiceReport> {
        self.services.iter()
    }
}

impl fmt::Display for GraphRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        graph_table::write(f, &[slice::from_ref(self)])
    }
}

/// The runs of one variant, one for each seed. It prints as tables of ranges.
#[derive(Clone, Debug, PartialEq)]
pub struct Runs(pub(super) Vec<GraphRun>);

impl Runs {
    /// The label of its variant.
    pub fn label(&self) -> &str {
        self.0[0].label()
    }

    /// One for each seed, in the order given. There is at least one.
    pub fn runs(&self) -> &[GraphRun] {
        &self.0
    }

    /// How a figure varies over the seeds. `None` if any run has no such figure.
    ///
    /// For example, `runs.spread(|run| Some(run.service("database")?.load()))`.
    pub fn spread(&self, figure: impl Fn(&GraphRun) -> Option<f64>) -> Option<Spread> {
        Spread::of(self.0.iter().map(figure).collect::<Option<Vec<_>>>()?)
    }
}

impl fmt::Display for Runs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        graph_table::write(f, &[self.runs()])
    }
}

/// How a figure varies over seeds.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Spread {
    /// The lowest.
    pub min: f64,
    /// The mean.
    pub mean: f64,
    /// The highest.
    pub max: f64,
}

impl Spread {
    pub(super) fn of(figures: impl IntoIterator<Item = f64>) -> Option<Self> {
        let figures: Vec<_> = figures.into_iter().collect();
        Some(Self {
            min: figures.iter().copied().min_by(f64::total_cmp)?,
            mean: figures.iter().sum::<f64>() / figures.len() as f64,
            max: figures.iter().copied().max_by(f64::total_cmp)?,
        })
    }
}

/// One graph under several variants and seeds, from [`Graph::compare`].
///
/// It prints as three tables that are also valid Markdown: entries, edges and services.
/// A figure that differs between seeds is shown as a range.
#[derive(Clone, Debug)]
pub struct GraphComparison {
    pub(super) graph: Graph,
    pub(super) variants: Vec<Runs>,
}

impl GraphComparison {
    /// One for each variant, in the order given.
    pub fn variants(&self) -> &[Runs] {
        &self.variants
    }

    /// An SVG document: the graph, and under it a timeline of each entry, edge and service,
    /// with a column for each variant. It reads on a light or a dark page.
    pub fn svg(&self) -> String {
        picture::of_graph(&self.graph, &self.variants)
    }
}

impl fmt::Display for GraphComparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n\n", table::one_line(&self.graph.title))?;
        graph_table::write(f, &self.variants.iter().map(Runs::runs).collect::<Vec<_>>())
    }
}
