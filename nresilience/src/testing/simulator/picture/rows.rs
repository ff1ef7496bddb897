//! What each row of a graph's picture shows.

use std::ops::Range;
use std::time::Duration;

use plotters::prelude::RGBColor;

use super::canvas::{BLUE, GREEN};
use crate::testing::simulator::graph_table::{multiple, range, recovery, seconds, succeed};
use crate::testing::simulator::simulation::availability;
use crate::testing::simulator::table::percent;
use crate::testing::simulator::topology::{Role, Topology};
use crate::testing::simulator::{GraphRun, Runs, ServiceReport, Simulation, Spread};

pub(super) struct Row {
    pub(super) subject: Subject,
    /// Its name, and a line under that.
    pub(super) label: [String; 2],
    pub(super) incidents: Vec<Range<Duration>>,
    /// Only a service that calls no other has one that is known.
    pub(super) capacity: Option<f64>,
}

#[derive(Clone, Copy)]
pub(super) enum Subject {
    Entry(usize),
    Edge(usize),
    Service(usize),
}

/// The entries, and then each service under the edges that lead to it.
pub(super) fn rows(topology: &Topology<'_>) -> Vec<Row> {
    let Topology {
        graph,
        nodes,
        edges,
    } = topology;
    let mut rows = Vec::new();
    for (index, node) in nodes.iter().enumerate() {
        let label = |line: &str| [node.name.to_owned(), line.to_owned()];
        let Role::Service(service) = node.role else {
            rows.push(Row {
                subject: Subject::Entry(index),
                label: label("calls that succeed"),
                incidents: graph.disturbances().cloned().collect(),
                capacity: None,
            });
            continue;
        };
        let here = graph.incidents.iter().filter(|it| it.service == node.name);
        let incidents: Vec<_> = here.map(|it| it.span.clone()).collect();
        for (edge, &(from, _)) in edges.iter().enumerate().filter(|(_, edge)| edge.1 == index) {
            rows.push(Row {
                subject: Subject::Edge(edge),
                label: [nodes[from].name.to_owned(), format!("→ {}", node.name)],
                incidents: Vec::new(),
                capacity: None,
            });
        }
        let capacity = service.model.capacity().filter(|_| node.stages.is_empty());
        rows.push(Row {
            subject: Subject::Service(index - graph.entries.len()),
            label: label("requests a second"),
            incidents,
            capacity: capacity.map(|each| each * f64::from(node.processes)),
        });
    }
    rows
}

impl Row {
    pub(super) fn height(&self) -> i32 {
        match self.subject {
            Subject::Entry(_) => 56,
            Subject::Edge(_) => 26,
            Subject::Service(_) => 48,
        }
    }

    pub(super) fn colour(&self) -> RGBColor {
        match self.subject {
            Subject::Entry(_) | Subject::Edge(_) => GREEN,
            Subject::Service(_) => BLUE,
        }
    }

    pub(super) fn calls<'r>(&self, run: &'r GraphRun) -> Option<&'r Simulation> {
        match self.subject {
            Subject::Entry(index) => Some(&run.entries[index]),
            Subject::Edge(index) => Some(&run.edges[index].1),
            Subject::Service(_) => None,
        }
    }

    pub(super) fn value(&self, run: &GraphRun, steps: Range<usize>) -> Option<f64> {
        match self.subject {
            Subject::Service(index) => Some(run.services[index].rate(steps)),
            _ => availability(&self.calls(run)?.steps[steps], None),
        }
    }

    /// Its figures in a line, and whether they are alarming.
    pub(super) fn summary(&self, runs: &Runs) -> (String, bool) {
        let of_calls = |figure: fn(&Simulation) -> Option<f64>| {
            Spread::of(
                runs.runs()
                    .iter()
                    .filter_map(|run| figure(self.calls(run)?)),
            )
        };
        let succeed = || format!("{} succeed", range(of_calls(succeed), percent));
        match self.subject {
            Subject::Entry(_) => match of_calls(recovery) {
                Some(time) if time.max.is_infinite() => (succeed() + ", no recovery", true),
                Some(time) if time.max > 0.0 => (
                    format!("{}, back in {}", succeed(), range(Some(time), seconds)),
                    false,
                ),
                _ => (succeed(), false),
            },
            Subject::Edge(_) => {
                let load = range(of_calls(|calls| Some(calls.load())), multiple);
                (format!("{}, load {load}", succeed()), false)
            }
            Subject::Service(index) => {
                let spread = |figure: fn(&ServiceReport) -> f64| {
                    runs.spread(|run| Some(figure(&run.services[index])))
                };
                let mut line = format!("load {}", range(spread(ServiceReport::load), multiple));
                if let Some(share) = spread(ServiceReport::abandoned).filter(|it| it.max >= 0.005) {
                    let whole = |share: f64| format!("{:.0}%", share * 100.0);
                    line += &format!(", {} abandoned", range(Some(share), whole));
                }
                (line, false)
            }
        }
    }
}
