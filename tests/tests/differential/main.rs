//! The guarantees hold however calls are combined. Each seed makes a program, a timeline for
//! each of its dependencies and some traffic, and runs them with the library and without.
//!
//! `SEEDS=from..to` picks other seeds than the usual ones. See `docs/reliability.md`.

mod coverage;
mod dependency;
mod generate;
mod print;
mod properties;
mod run;
mod scenario;
mod shrink;
mod trace;

use std::collections::BTreeMap;
use std::ops::Range;

use coverage::Coverage;
use generate::Work;
use properties::{Property, Runs};
use scenario::Scenario;

/// How many of the usual seeds must reach each situation.
const LEAST_COVERAGE: u32 = 2;

#[test]
fn short_calls_keep_the_guarantees() {
    check(Work::Short, 0..500);
}

#[test]
fn long_work_keeps_the_guarantees() {
    check(Work::Long, 0..350);
}

fn check(work: Work, usual_seeds: Range<u64>) {
    let chosen = std::env::var("SEEDS").ok().map(|range| {
        let (from, to) = range.split_once("..").expect("SEEDS is a range");
        from.parse().unwrap()..to.parse().unwrap()
    });
    let mut coverage = Coverage::default();
    let mut broken = BTreeMap::<_, Vec<_>>::new();
    for seed in chosen.clone().unwrap_or(usual_seeds) {
        let scenario = generate::scenario(work, seed);
        let runs = Runs::of(&scenario);
        for &(name, property) in properties::ALL {
            if property(&runs, &mut coverage).is_err() {
                let seeds = broken.entry(name).or_default();
                if seeds.is_empty() {
                    println!("SEEDS={seed}..{} breaks {name}", seed + 1);
                    explain(scenario.clone(), property);
                }
                seeds.push(seed);
            }
        }
        coverage.end_seed();
    }
    println!("Seeds that reach each situation:\n{coverage}");
    for (name, seeds) in &broken {
        let first = &seeds[..seeds.len().min(10)];
        println!(
            "broken: {name}, by {} seeds of {work:?} work, from {first:?}",
            seeds.len()
        );
    }
    assert!(broken.is_empty(), "broken: {:?}", broken.keys());
    if chosen.is_none() {
        let rare = coverage.reached_by_fewer_than(LEAST_COVERAGE, work);
        assert!(rare.is_empty(), "too few seeds reach {rare:?}");
    }
}

/// Prints the smallest scenario that still breaks `property`, and how it does.
fn explain(scenario: Scenario, property: Property) {
    let check = |runs: &Runs<'_>| property(runs, &mut Coverage::default());
    let scenario = shrink::shrink(scenario, |smaller| check(&Runs::of(smaller)).is_err());
    let runs = Runs::of(&scenario);
    let violation = check(&runs).expect_err("a scenario runs the same way each time");
    println!("{}\n{scenario}", violation.text);
    if let Some(request) = violation.request {
        println!("With the library:\n{}", print::request(&runs.with, request));
        println!("Without:\n{}", print::request(&runs.without, request));
    }
}
