//! Puts the presets and two baselines through the same incidents.
//!
//! ```sh
//! cargo run --release --example rehearse -- [--seeds N] [--pictures DIR] [CASE]...
//! cargo run --release --example rehearse -- --speed
//! ```
//!
//! It fails if a preset misses a target, other than those that it is known to miss.

mod cases;
mod graphs;
mod speed;

use std::collections::BTreeMap;
use std::error::Error;
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;
use std::{env, fs};

use cases::{Case, Policies, cases, misses};
use graphs::{GraphCase, GraphPolicies, graph_cases, graph_misses};
use nresilience::Criticality;
use nresilience::testing::simulator::{Comparison, Simulation};

type Outcome<T> = Result<T, Box<dyn Error>>;

const KNOWN_MISSES: [(&str, &str); 3] = [
    // A limiter refuses the calls that the baselines leave waiting for ten seconds.
    (
        "patient-stall",
        "preset, limiter, criticality: over 1 point below the better baseline",
    ),
    // With no retries the batch loses nearly all its items at once, and is then in nobody's way.
    (
        "batch",
        "\"default\" preset: users over 1 point below no retries",
    ),
    (
        "batch",
        "\"http\" preset: users over 1 point below no retries",
    ),
];

fn main() -> ExitCode {
    match rehearse() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn rehearse() -> Outcome<()> {
    let (mut seeds, mut pictures) = (3, env::temp_dir().join("nresilience-rehearse"));
    let (cases, graph_cases) = (cases(), graph_cases());
    let names: Vec<_> = (cases.iter().map(|case| case.name))
        .chain(graph_cases.iter().map(|case| case.name))
        .collect();
    let (mut arguments, mut chosen) = (env::args().skip(1), Vec::new());
    while let Some(argument) = arguments.next() {
        match argument.as_str() {
            "--speed" => return speed::measure(),
            "--seeds" => {
                let count = arguments.next().and_then(|count| count.parse().ok());
                seeds = NonZeroU64::get(count.ok_or("--seeds needs a whole number above 0")?);
            }
            "--pictures" => {
                pictures = PathBuf::from(arguments.next().ok_or("--pictures needs a directory")?);
            }
            name if names.contains(&name) => chosen.push(argument),
            name => Err(format!(
                "there is no case {name:?}; the cases are {}",
                names.join(", ")
            ))?,
        }
    }
    let is_chosen = |name| chosen.is_empty() || chosen.iter().any(|it| it == name);
    let unwritable = |error| format!("cannot write to {}: {error}", pictures.display());
    fs::create_dir_all(&pictures).map_err(unwritable)?;

    let scenarios = (cases.iter().filter(|case| is_chosen(case.name)))
        .map(|case| (case.name, rehearse_scenario(case, seeds)));
    let graphs = (graph_cases.iter().filter(|case| is_chosen(case.name)))
        .map(|case| (case.name, rehearse_graph(case, seeds)));
    let mut as_expected = true;
    for (name, rehearsal) in scenarios.chain(graphs) {
        let Rehearsal { misses, svg } = rehearsal?;
        as_expected &= report_misses(name, misses, seeds);
        let path = pictures.join(name).with_extension("svg");
        fs::write(&path, svg).map_err(unwritable)?;
        println!("The picture is in {}\n", path.display());
    }
    match as_expected {
        true => Ok(()),
        false => Err("a target was missed".into()),
    }
}

struct Rehearsal {
    /// Each once for every seed with which it was missed.
    misses: Vec<String>,
    svg: String,
}

fn rehearse_scenario(case: &Case, seeds: u64) -> Outcome<Rehearsal> {
    let policies = Policies::new(case);
    let with_seed = |seed| case.scenario.clone().seed(seed);
    let runs = (1..=seeds).map(|seed| with_seed(seed).compare(policies.clients()));
    let runs = runs.collect::<Result<Vec<_>, _>>()?;
    print_table(case, &runs);

    // Three columns fit a page. The fourth matters where there is work to shed.
    let columns = if case.name == "backfill" { 4 } else { 3 };
    let drawn = with_seed(1).compare(policies.clients().into_iter().take(columns))?;
    let misses = runs
        .iter()
        .flat_map(|seed| misses(case, seed.simulations()));
    Ok(Rehearsal {
        misses: misses.collect(),
        svg: drawn.svg(),
    })
}

fn rehearse_graph(case: &GraphCase, seeds: u64) -> Outcome<Rehearsal> {
    let policies = GraphPolicies::new(case);
    let comparison = case.graph.compare(policies.variants(), 1..=seeds)?;
    println!("{}: {comparison}", case.name);
    let misses = (0..seeds as usize).flat_map(|seed| {
        let runs = comparison.variants().iter().map(|runs| &runs.runs()[seed]);
        graph_misses(&runs.collect::<Vec<_>>())
    });
    // The manual shows this one, and three columns fit a page.
    let svg = match (case.name, policies.variants()) {
        ("slow-leaf", [once, plain, _, http, _]) => {
            case.graph.compare([once, plain, http], 1..=seeds)?.svg()
        }
        _ => comparison.svg(),
    };
    Ok(Rehearsal {
        misses: misses.collect(),
        svg,
    })
}

/// A `Comparison` prints one seed by itself. This table sums up several.
fn print_table(case: &Case, seeds: &[Comparison]) {
    println!("{}: {}\n", case.name, case.scenario.title());
    println!(
        "| {:28} | succeed | worst seed | critical |  load |      p99 | recovery |",
        "client"
    );
    println!(
        "|{:-<30}|--------:|-----------:|---------:|------:|---------:|---------:|",
        ""
    );
    for (client, first) in seeds[0].simulations().iter().enumerate() {
        let runs = || seeds.iter().map(|seed| &seed.simulations()[client]);
        let mean = |of: fn(&Simulation) -> f64| runs().map(of).sum::<f64>() / seeds.len() as f64;
        let recoveries: Option<Vec<Duration>> = runs().map(Simulation::time_to_recover).collect();
        let slowest = recoveries.and_then(|times| times.into_iter().max());
        println!(
            "| {:28} | {:6.2}% | {:9.2}% | {:7.2}% | {:4.2}x | {:5.0} ms | {:>8} |",
            first.label(),
            100.0 * mean(Simulation::availability),
            100.0 * runs().map(Simulation::availability).fold(1.0, f64::min),
            100.0 * mean(|run| run.availability_of(Criticality::Critical).unwrap_or(1.0)),
            mean(Simulation::load),
            1e3 * mean(|run| run.latency(0.99).unwrap_or_default().as_secs_f64()),
            slowest.map_or("never".into(), |time| format!("{} s", time.as_secs())),
        );
    }
    println!();
}

/// Says whether the targets were met, but for the known misses.
fn report_misses(case: &str, misses: Vec<String>, seeds: u64) -> bool {
    let mut missed = BTreeMap::<_, usize>::new();
    for miss in misses {
        *missed.entry(miss).or_default() += 1;
    }
    if missed.is_empty() {
        println!("Every target is met, with each of {seeds} seeds.");
    }
    for (miss, count) in &missed {
        println!("Missed with {count} of {seeds} seeds: {miss}");
    }
    missed
        .keys()
        .all(|miss| KNOWN_MISSES.contains(&(case, miss)))
}
