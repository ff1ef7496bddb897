//! What can be wrong with the parts of a graph. Its shape is checked in `topology`.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;
use std::time::Duration;

use super::node::Stages;
use super::{Graph, Load};

const LONGEST: Duration = Duration::from_secs(7 * 86_400);
const MOST_PROCESSES: u64 = 100_000;

/// Every problem that kept a [`Scenario`](super::Scenario) or a [`Graph`] from running.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct InvalidScenario(pub(super) Vec<String>);

impl fmt::Display for InvalidScenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("invalid scenario:")?;
        (self.0.iter()).try_for_each(|problem| write!(f, "\n- {problem}"))
    }
}

impl std::error::Error for InvalidScenario {}

/// Each problem once, in the order found.
#[derive(Default)]
pub(super) struct Problems(Vec<String>);

impl Problems {
    pub(super) fn add(&mut self, problem: impl Into<String>) {
        let problem = problem.into();
        if !self.0.contains(&problem) {
            self.0.push(problem);
        }
    }

    pub(super) fn add_if(&mut self, broken: bool, problem: &str) {
        if broken {
            self.add(problem);
        }
    }

    /// Adds the problems of the entry or service called `name`.
    fn add_at<'a>(&mut self, name: &str, problems: impl IntoIterator<Item = &'a str>) {
        for problem in problems {
            self.add(format!("{name:?}: {problem}"));
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn or<T>(self, valid: T) -> Result<T, InvalidScenario> {
        match self.is_empty() {
            true => Ok(valid),
            false => Err(InvalidScenario(self.0)),
        }
    }
}

pub(super) fn parts(graph: &Graph) -> Problems {
    let mut problems = Problems::default();
    problems.add_if(
        !(Duration::from_secs(1)..=LONGEST).contains(&graph.duration),
        "a scenario must last from one second to seven days",
    );
    problems.add_if(
        graph.entries.is_empty(),
        "there are no calls: add an `entry`",
    );
    for entry in &graph.entries {
        let own = [
            (entry.loads.is_empty()).then_some("there are no calls: add a `load`"),
            (entry.processes == 0).then_some("`processes` must be at least 1"),
            (entry.stages.is_empty()).then_some("it calls nothing: add a `call` or a `fan_out`"),
        ];
        problems.add_at(&entry.name, own.into_iter().flatten());
        problems.add_at(&entry.name, entry.loads.iter().filter_map(Load::problem));
        calls(graph, &entry.name, &entry.stages, &mut problems);
    }
    problems.add_if(
        graph.disturbances().any(Range::is_empty),
        "an incident or surge must end after it starts: write `start..end`, both counted from the start of the scenario",
    );
    problems.add_if(
        (graph.disturbances()).any(|span| span.start >= graph.duration),
        "an incident or surge starts when the scenario is over: move it, or lengthen the scenario",
    );
    for service in &graph.services {
        let replicas = (service.replicas == 0).then_some("`replicas` must be at least 1");
        problems.add_at(&service.name, service.model.problems().chain(replicas));
        calls(graph, &service.name, &service.stages, &mut problems);
    }
    incidents(graph, &mut problems);
    names(graph, &mut problems);
    let processes = (graph.entries.iter().map(|entry| entry.processes))
        .chain(graph.services.iter().map(|service| service.replicas));
    problems.add_if(
        processes.map(u64::from).sum::<u64>() > MOST_PROCESSES,
        "a graph can have at most 100,000 `processes` and `replicas` in all",
    );
    problems
}

fn calls(graph: &Graph, caller: &str, stages: &Stages, problems: &mut Problems) {
    let is_empty = stages.iter().any(Vec::is_empty);
    problems.add_at(
        caller,
        is_empty.then_some("a `fan_out` needs at least one service"),
    );
    for edge in stages.iter().flatten() {
        let callee = &edge.to;
        if !graph.services.iter().any(|it| it.name == *callee) {
            problems.add(format!(
                "{caller:?} calls {callee:?}, which is not a service"
            ));
        }
        if !(edge.share > 0.0 && edge.share <= 1.0) {
            problems.add(format!(
                "{caller:?}: the `share` of its call to {callee:?} must be above 0 and at most 1"
            ));
        }
    }
}

fn incidents(graph: &Graph, problems: &mut Problems) {
    for placed in &graph.incidents {
        let name = &placed.service;
        let service = graph.services.iter().find(|it| it.name == *name);
        match (service, placed.replica) {
            (None, _) => problems.add(format!(
                "an incident is at {name:?}, which is not a service"
            )),
            (Some(service), Some(replica)) if replica >= service.replicas => problems.add(format!(
                "{name:?}: an incident is at replica {replica}, but it has {}, numbered from 0",
                service.replicas
            )),
            _ => {}
        }
        problems.add_at(name, placed.incident.problem());
    }
}

fn names(graph: &Graph, problems: &mut Problems) {
    let entries = graph.entries.iter().map(|entry| &entry.name);
    let mut seen = BTreeSet::new();
    for name in entries.chain(graph.services.iter().map(|service| &service.name)) {
        problems.add_if(name.is_empty(), "an entry or service has an empty name");
        if !seen.insert(name) {
            problems.add(format!(
                "two entries or services are called {name:?}: rename one"
            ));
        }
    }
}
