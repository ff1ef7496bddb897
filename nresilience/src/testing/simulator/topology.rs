//! A graph that has been checked, with numbers in place of names.

use super::check::{self, Problems};
use super::node::Stages;
use super::{Entry, Graph, InvalidScenario, Service};

/// A run keeps four bytes for each call on each edge.
const MOST_CALLS: f64 = 1e8;

pub(super) struct Topology<'g> {
    pub(super) graph: &'g Graph,
    /// The entries, and then the services, each after all that call it.
    pub(super) nodes: Vec<Node<'g>>,
    /// Caller and callee, by caller. Several calls to one service are one edge.
    pub(super) edges: Vec<(usize, usize)>,
}

pub(super) struct Node<'g> {
    pub(super) name: &'g str,
    pub(super) role: Role<'g>,
    pub(super) processes: u32,
    pub(super) stages: Vec<Vec<Call>>,
}

#[derive(Clone, Copy)]
pub(super) enum Role<'g> {
    Entry(&'g Entry),
    Service(&'g Service),
}

#[derive(Clone, Copy)]
pub(super) struct Call {
    pub(super) edge: usize,
    pub(super) share: f64,
    pub(super) is_optional: bool,
}

impl<'g> Role<'g> {
    fn parts(self) -> (&'g str, u32, &'g Stages) {
        match self {
            Self::Entry(entry) => (&entry.name, entry.processes, &entry.stages),
            Self::Service(service) => (&service.name, service.replicas, &service.stages),
        }
    }

    fn name(self) -> &'g str {
        self.parts().0
    }

    fn calls(self, callee: Self) -> bool {
        (self.parts().2.iter().flatten()).any(|edge| edge.to == callee.name())
    }
}

impl<'g> Topology<'g> {
    pub(super) fn of(graph: &'g Graph) -> Result<Self, InvalidScenario> {
        let mut problems = check::parts(graph);
        let roles = in_calling_order(graph, &mut problems);
        let topology = problems.or(roles).map(|roles| Self::link(graph, &roles))?;

        let offered = |entry: usize| {
            let loads = graph.entries[entry].loads.iter();
            loads.map(|load| load.calls(graph.duration)).sum()
        };
        let requests = topology.without_retries(offered);
        let (calls, requests) = requests.split_at(graph.entries.len());
        let mut problems = Problems::default();
        problems.add_if(
            calls.iter().sum::<f64>().max(requests.iter().sum()) > MOST_CALLS,
            "that is over 100 million calls: shorten the scenario, or lower its load",
        );
        problems.or(topology)
    }

    fn link(graph: &'g Graph, roles: &[Role<'g>]) -> Self {
        let mut edges = Vec::new();
        let node = |(from, role): (usize, &Role<'g>)| {
            let (name, processes, stages) = role.parts();
            let mut call = |edge: &super::Edge| {
                let ends = (from, roles.iter().position(|it| it.name() == edge.to)?);
                if !edges.contains(&ends) {
                    edges.push(ends);
                }
                Some(Call {
                    edge: edges.iter().position(|held| *held == ends)?,
                    share: edge.share,
                    is_optional: edge.is_optional,
                })
            };
            let stages = stages
                .iter()
                .map(|stage| stage.iter().filter_map(&mut call).collect());
            Node {
                name,
                role: *role,
                processes,
                stages: stages.collect(),
            }
        };
        let nodes = roles.iter().enumerate().map(node).collect();
        Self {
            graph,
            nodes,
            edges,
        }
    }

    /// The requests that each node gets if every call succeeds at once, given the calls of each entry.
    pub(super) fn without_retries(&self, calls: impl Fn(usize) -> f64) -> Vec<f64> {
        let mut requests = vec![0.0; self.nodes.len()];
        for (index, node) in self.nodes.iter().enumerate() {
            if let Role::Entry(_) = node.role {
                requests[index] = calls(index);
            }
            for call in node.stages.iter().flatten() {
                requests[self.edges[call.edge].1] += requests[index] * call.share;
            }
        }
        requests
    }

    /// The share of each node's requests that fails on a normal day, without retries.
    pub(super) fn error_rates(&self) -> Vec<f64> {
        let mut rates = vec![0.0; self.nodes.len()];
        for (index, node) in self.nodes.iter().enumerate().rev() {
            let own = match node.role {
                Role::Entry(_) => 0.0,
                Role::Service(service) => service.model.error_rate,
            };
            let needed = node
                .stages
                .iter()
                .flatten()
                .filter(|call| !call.is_optional);
            rates[index] = needed.fold(own, |rate, call| {
                rate + (1.0 - rate) * call.share * rates[self.edges[call.edge].1]
            });
        }
        rates
    }
}

/// Also finds a cycle, and services that nothing calls.
fn in_calling_order<'g>(graph: &'g Graph, problems: &mut Problems) -> Vec<Role<'g>> {
    let mut ordered: Vec<_> = graph.entries.iter().map(Role::Entry).collect();
    let mut left: Vec<_> = graph.services.iter().map(Role::Service).collect();
    let caller_among = |roles: &[Role<'g>], callee| roles.iter().position(|it| it.calls(callee));
    while let Some(next) = (left.iter()).position(|&it| caller_among(&left, it).is_none()) {
        let service = left.remove(next);
        if caller_among(&ordered, service).is_none() {
            let name = service.name();
            problems.add(format!("nothing calls {name:?}: call it, or remove it"));
        }
        ordered.push(service);
    }
    // Each that is left has a caller that is left, so going from caller to caller comes round.
    let (mut path, mut next) = (Vec::new(), (!left.is_empty()).then_some(0));
    while let Some(at) = next {
        if let Some(start) = path.iter().position(|&seen| seen == at) {
            let round = [at].into_iter().chain(path[start..].iter().rev().copied());
            let names: Vec<_> = round.map(|it| format!("{:?}", left[it].name())).collect();
            problems.add(format!("the calls form a cycle: {}", names.join(" → ")));
            break;
        }
        path.push(at);
        next = caller_among(&left, left[at]);
    }
    ordered
}
