//! The runs of a graph as text: a table each for entries, edges and services.

use std::fmt;
use std::time::Duration;

use super::table::{self, mixed_levels, percent, time};
use super::{GraphRun, ServiceReport, Simulation, Spread};

type Figure<T> = Box<dyn Fn(&T) -> Option<f64>>;

/// A heading, the figure of one run, and how to show it.
struct Column<T> {
    head: &'static str,
    figure: Figure<T>,
    show: fn(f64) -> String,
}

fn column<T>(
    head: &'static str,
    figure: impl Fn(&T) -> Option<f64> + 'static,
    show: fn(f64) -> String,
) -> Column<T> {
    let figure = Box::new(figure);
    Column { head, figure, show }
}

/// Each of `variants` holds a run for each seed.
pub(super) fn write(f: &mut fmt::Formatter<'_>, variants: &[&[GraphRun]]) -> fmt::Result {
    let first = &variants[0][0];
    let entries: Vec<_> = first.entries().map(Simulation::label).collect();
    let edges: Vec<_> = first.edges().map(|edge| edge.2.label()).collect();
    let services: Vec<_> = first.services().map(ServiceReport::name).collect();
    let (of_entries, of_edges) = (entry_columns(first), edge_columns());
    write_one(
        f,
        "entry",
        &entries,
        variants,
        |run, at| &run.entries[at],
        &of_entries,
    )?;
    writeln!(f)?;
    write_one(
        f,
        "edge",
        &edges,
        variants,
        |run, at| &run.edges[at].1,
        &of_edges,
    )?;
    writeln!(f)?;
    write_one(
        f,
        "service",
        &services,
        variants,
        |run, at| &run.services[at],
        &service_columns(),
    )
}

fn entry_columns(run: &GraphRun) -> Vec<Column<Simulation>> {
    let mut columns = vec![
        column("calls", |it: &Simulation| Some(it.calls() as f64), whole),
        column("succeed", succeed, percent),
    ];
    if run
        .entries
        .chunks(1)
        .any(|entry| !mixed_levels(entry).is_empty())
    {
        let of = |level: crate::Criticality| {
            column(
                level.as_str(),
                move |it: &Simulation| it.availability_of(level),
                percent,
            )
        };
        columns.extend(mixed_levels(&run.entries).into_iter().map(of));
    }
    columns.extend([
        latency("p50", 0.5),
        latency("p99", 0.99),
        column("recovery", recovery, seconds),
    ]);
    columns
}

fn edge_columns() -> Vec<Column<Simulation>> {
    vec![
        column("calls", |it: &Simulation| Some(it.calls() as f64), whole),
        column("succeed", succeed, percent),
        column("load", |it: &Simulation| Some(it.load()), multiple),
        latency("p99", 0.99),
        column(
            "openings",
            |it: &Simulation| Some(it.breaker_openings() as f64),
            whole,
        ),
    ]
}

fn service_columns() -> Vec<Column<ServiceReport>> {
    vec![
        column("load", |it: &ServiceReport| Some(it.load()), multiple),
        column(
            "peak",
            |it: &ServiceReport| Some(it.peak_rate()),
            |rate| format!("{rate:.0}/s"),
        ),
        column(
            "succeed",
            |it: &ServiceReport| (it.requests() > 0).then(|| it.availability()),
            percent,
        ),
        column(
            "turned away",
            |it: &ServiceReport| Some(it.turned_away()),
            percent,
        ),
        column(
            "abandoned",
            |it: &ServiceReport| Some(it.abandoned()),
            percent,
        ),
        column(
            "queue",
            |it: &ServiceReport| Some(it.peak_queue() as f64),
            whole,
        ),
        column("busy", ServiceReport::utilisation, |share| {
            format!("{:.0}%", share * 100.0)
        }),
    ]
}

/// A row for each of `names` under each variant.
fn write_one<T>(
    f: &mut fmt::Formatter<'_>,
    kind: &str,
    names: &[&str],
    variants: &[&[GraphRun]],
    part: impl Fn(&GraphRun, usize) -> &T,
    columns: &[Column<T>],
) -> fmt::Result {
    let heads = [kind, "variant"]
        .into_iter()
        .chain(columns.iter().map(|it| it.head));
    let mut rows = vec![heads.map(str::to_owned).collect::<Vec<_>>()];
    for (index, &name) in names.iter().enumerate() {
        for (place, runs) in variants.iter().enumerate() {
            let cell = |column: &Column<T>| {
                let figures = runs
                    .iter()
                    .filter_map(|run| (column.figure)(part(run, index)));
                range(Spread::of(figures), column.show)
            };
            let labels = [if place == 0 { name } else { "" }, runs[0].label()].map(table::cell);
            rows.push(labels.into_iter().chain(columns.iter().map(cell)).collect());
        }
    }
    table::write_rows(f, &rows, 2)
}

pub(super) fn succeed(calls: &Simulation) -> Option<f64> {
    (calls.calls() > 0).then(|| calls.availability())
}

/// In seconds, and infinite if calls do not recover.
pub(super) fn recovery(calls: &Simulation) -> Option<f64> {
    calls.disturbed.as_ref().filter(|_| calls.is_judged())?;
    Some((calls.time_to_recover()).map_or(f64::INFINITY, |time| time.as_secs_f64()))
}

fn latency(head: &'static str, quantile: f64) -> Column<Simulation> {
    let figure = move |it: &Simulation| Some(it.latency(quantile)?.as_secs_f64());
    column(head, figure, seconds)
}

pub(super) fn seconds(seconds: f64) -> String {
    match seconds.is_finite() {
        true => time(Duration::from_millis((seconds * 1e3).round() as u64)),
        false => "not yet".into(),
    }
}

pub(super) fn multiple(load: f64) -> String {
    format!("{load:.2}x")
}

fn whole(count: f64) -> String {
    format!("{count:.0}")
}

/// The lowest and the highest, with their unit once if they share it: `3–5 s`.
pub(super) fn range(spread: Option<Spread>, show: fn(f64) -> String) -> String {
    let Some((low, high)) = spread.map(|it| (show(it.min), show(it.max))) else {
        return "-".into();
    };
    let is_numeral = |c: char| c.is_ascii_digit() || c == '.';
    match low.strip_suffix(high.trim_start_matches(is_numeral)) {
        _ if low == high => low,
        Some(number) if number.chars().all(is_numeral) => format!("{number}–{high}"),
        _ => format!("{low}–{high}"),
    }
}
