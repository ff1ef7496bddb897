//! The targets of the `rehearse` example, with its clients, on scenarios cut
//! down to suit a debug build. The example checks them at full size.

#[expect(dead_code, reason = "only its clients are used here")]
#[path = "../../../examples/examples/rehearse/cases.rs"]
mod cases;
#[expect(dead_code, reason = "only its variants are used here")]
#[path = "../../../examples/examples/rehearse/graphs.rs"]
mod graphs;

use cases::{Policies, cases};
use graphs::{GraphPolicies, USERS, graph_cases, thin};
use nresilience::testing::simulator::{
    Dependency, Entry, Graph, GraphRun, Incident, Load, Scenario, Service, Simulation,
};
use nresilience::{Criticality, Policy, StopReason};

use crate::secs;

const NO_RETRIES: usize = 0;
const PLAIN: usize = 1;
const PRESET: usize = 2;
const SHEDDING: usize = 3;

fn run(case: &str, client: usize, scenario: &Scenario) -> Simulation {
    let case = cases().into_iter().find(|held| held.name == case).unwrap();
    let policies = Policies::new(&case);
    scenario.run(policies.clients()[client].clone()).unwrap()
}

fn scenario(seconds: u64, rate: f64) -> Scenario {
    Scenario::new("", secs(seconds)).load(Load::per_second(rate))
}

#[test]
fn random_errors_are_retried_within_the_budget() {
    let errors = scenario(30, 500.0).dependency(Dependency::default().error_rate(0.1));
    let run = run("errors", PRESET, &errors);
    assert!(run.availability() >= 0.99 && run.load() <= 1.15, "{run}");
}

#[test]
fn the_adaptive_limit_refuses_little_when_a_dependency_is_merely_slow() {
    let slow = scenario(25, 500.0).incident(secs(15)..secs(25), Incident::slow(8.0));
    let run = run("slow", SHEDDING, &slow);
    // One point of five minutes at this rate.
    let failed = run.calls() - run.stopped(StopReason::Succeeded);
    assert!(failed <= 1500, "{run:?}");
    assert_eq!(run.availability_during(secs(21)..secs(25)), Some(1.0));
}

#[test]
fn calls_succeed_again_within_two_seconds_of_an_outage() {
    let outage = scenario(40, 30.0).incident(secs(2)..secs(32), Incident::outage());
    for seed in 1..=5 {
        let run = run("outage", PRESET, &outage.clone().seed(seed));
        assert_eq!(run.availability_during(secs(34)..secs(40)), Some(1.0));
        assert!(run.load() < 0.5, "{run}");
    }
}

#[test]
fn the_breaker_costs_a_busy_client_few_calls_more_than_the_outage_does() {
    let outage = scenario(12, 500.0).incident(secs(2)..secs(8), Incident::outage());
    for seed in 1..=3 {
        let [bare, preset] =
            [NO_RETRIES, PRESET].map(|client| run("outage", client, &outage.clone().seed(seed)));
        let [bare, served] = [&bare, &preset].map(|run| run.stopped(StopReason::Succeeded));
        // A tenth of a point of five minutes at this rate.
        assert!(served + 150 >= bare, "{served} against {bare}");
        assert!(preset.load() < 0.7, "{preset}");
    }
}

#[test]
fn plain_retries_keep_a_stalled_server_down_and_the_preset_does_not() {
    let server = Dependency::default().workers(2);
    let stall = scenario(90, 0.8 * server.capacity().unwrap())
        .dependency(server)
        .incident(secs(10)..secs(20), Incident::stall());
    let plain = run("stall", PLAIN, &stall);
    assert_eq!(plain.availability_during(secs(20)..secs(90)), Some(0.0));
    let preset = run("stall", PRESET, &stall);
    assert!(preset.time_to_recover().unwrap() <= secs(15), "{preset}");
    assert!(preset.load() <= 1.15, "{preset}");
}

#[test]
fn checkouts_survive_a_backfill_only_if_it_is_shed() {
    let backfill = Load::per_second(750.0).criticality(Criticality::Sheddable);
    let overload = scenario(12, 250.0)
        .dependency(Dependency::default().workers(16).queue(600))
        .load(backfill.during(secs(4)..secs(12)));
    let [unshed, shed] = [PRESET, SHEDDING].map(|client| run("backfill", client, &overload));
    assert!(unshed.availability_of(Criticality::Critical) < Some(0.9));
    assert!(shed.availability_of(Criticality::Critical) >= Some(0.99));
    assert!(unshed.load() <= 1.15 && shed.load() <= 1.15);
}

/// The runs of these variants of a graph case, on a smaller graph.
fn run_graph<const N: usize>(case: &str, variants: [usize; N], graph: &Graph) -> [GraphRun; N] {
    let case = graph_cases().into_iter().find(|held| held.name == case);
    let policies = GraphPolicies::new(&case.unwrap());
    variants.map(|variant| graph.run(policies.variants()[variant].clone()).unwrap())
}

// The variants of a graph case, after the two baselines.
const DEFAULT: usize = 2;
const HTTP: usize = 3;

fn users(processes: u32, rate: f64) -> Entry {
    Entry::new(USERS)
        .processes(processes)
        .load(Load::per_second(rate))
}

#[test]
fn the_floors_of_a_fleets_budgets_do_not_keep_a_server_down() {
    let graph = Graph::new("", secs(100))
        .entry(users(30, 60.0).call("server"))
        .service(Service::new(
            "server",
            Dependency::default().workers(2).queue(300),
        ))
        .incident("server", secs(10)..secs(30), Incident::slow(3.0));
    let [once, plain, default] = run_graph("fleet", [NO_RETRIES, PLAIN, DEFAULT], &graph);
    let late = |run: &GraphRun| run.entry(USERS)?.availability_during(secs(70)..secs(100));
    assert_eq!(
        [&once, &plain, &default].map(late),
        [1.0, 0.0, 1.0].map(Some)
    );
    assert!(
        default.availability() >= once.availability() - 0.03,
        "{default}{once}"
    );
}

#[test]
fn a_quiet_client_still_retries_a_dependency_that_loses_half_its_requests() {
    let lossy = scenario(1500, 1.0).incident(secs(0)..secs(1500), Incident::loses(0.5));
    let run = lossy.run(&Policy::builder().attempt_timeout(secs(1)).build());
    // Three attempts give seven in eight.
    assert!(run.as_ref().unwrap().availability() >= 0.85, "{run:?}");
}

#[test]
fn a_batch_leaves_room_for_interactive_calls() {
    // Shorter than the case, but as wide: the floors of the budgets do not scale down.
    let graph = Graph::new("", secs(30))
        .entry(users(10, 300.0).call("orders"))
        .entry(
            Entry::new("backfill")
                .load(Load::batch(99_999, 500))
                .call("orders"),
        )
        .service(Service::new("orders", thin()).replicas(4).call("database"))
        .service(Service::new(
            "database",
            Dependency::default().workers(16).queue(300),
        ));
    let [plain, preset] = run_graph("batch", [PLAIN, HTTP], &graph);
    let share = |run: &GraphRun, entry| run.entry(entry).unwrap().availability();
    assert!(
        share(&preset, USERS) >= share(&plain, USERS) - 0.01,
        "{preset}{plain}"
    );
    assert_eq!(share(&preset, "backfill"), 1.0);
    assert!(preset.service("database").unwrap().utilisation() > Some(0.99));
}
