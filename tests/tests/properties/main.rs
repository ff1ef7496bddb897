//! What must hold for any policy, whatever its calls meet. Each seed makes two random
//! policies and a crowd of calls; `SEEDS=from..to` picks others than the usual ones.
#![cfg(feature = "testing")]

mod aftermath;
mod rules;
mod settings;
mod world;

use std::panic::{catch_unwind, resume_unwind};

use fastrand::Rng;
use nresilience::testing::Sandbox;
use tokio::runtime::Builder;
use tokio::time::{advance, sleep};

use world::World;

/// Runs `check` for each seed, in a runtime and a sandbox of its own.
fn for_each_seed(mut check: impl AsyncFnMut(Rng)) {
    let range = std::env::var("SEEDS").unwrap_or("0..200".into());
    let (from, to) = range.split_once("..").expect("SEEDS is a range");
    for seed in from.parse().unwrap()..to.parse().unwrap() {
        let runtime = Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build();
        let case = async {
            Sandbox::start().seed(seed);
            check(Rng::with_seed(seed)).await;
        };
        let run = std::panic::AssertUnwindSafe(|| runtime.unwrap().block_on(case));
        if let Err(panic) = catch_unwind(run) {
            eprintln!("to see it again: SEEDS={seed}..{}", seed + 1);
            resume_unwind(panic);
        }
    }
}

#[test]
fn every_call_keeps_the_rules() {
    let mut missed = EXPECTED.to_vec();
    for_each_seed(async |mut rng| {
        let world = World::new(&mut rng);
        world.crowd(&mut rng).await;
        for call in world.calls().iter() {
            let site = &world.sites[call.site];
            rules::ends_with_one_terminal_event(call);
            rules::makes_no_more_attempts_than_allowed(call, site);
            rules::ends_by_its_deadline(call, site);
            rules::gives_back_its_own_result(call);
            if let Some(&(drained, _)) = world.drain.get() {
                rules::is_not_retried_after_a_drain(call, drained);
            }
            if !missed.is_empty() {
                let story = format!("{:?} {:?}", call.events, call.end);
                missed.retain(|word| !story.contains(word));
            }
        }
        rules::retries_stay_within_the_budget(&world);
        aftermath::every_permit_has_returned(&world);
        aftermath::every_probe_slot_has_returned(&world).await;
    });
    if std::env::var("SEEDS").is_err() {
        assert!(missed.is_empty(), "no seed reaches {missed:?}");
    }
}

/// To advance the paused clock is to block the runtime, so the rules of time do not hold here.
#[test]
fn a_late_runtime_breaks_no_other_rule() {
    let mut was_saturated = false;
    for_each_seed(async |mut rng| {
        let (world, mut luck) = (World::new(&mut rng), rng.fork());
        let hog = async {
            loop {
                sleep(settings::time(&mut luck, 300)).await;
                advance(settings::time(&mut luck, 100)).await;
                let mut statuses = world.sites.iter().map(|site| site.policy.status());
                was_saturated |= statuses.any(|status| status.saturated() == Some(true));
            }
        };
        tokio::select! {
            biased;
            () = world.crowd(&mut rng) => {}
            never = hog => never,
        }
        for call in world.calls().iter() {
            rules::ends_with_one_terminal_event(call);
            rules::makes_no_more_attempts_than_allowed(call, &world.sites[call.site]);
            rules::gives_back_its_own_result(call);
        }
        rules::retries_stay_within_the_budget(&world);
        aftermath::every_permit_has_returned(&world);
        aftermath::every_probe_slot_has_returned(&world).await;
    });
    assert!(was_saturated || std::env::var("SEEDS").is_ok());
}

/// The events and ends that the seeds must reach, or the rules above prove little.
const EXPECTED: [&str; 18] = [
    "AttemptsExhausted",
    "BreakerClosed",
    "BreakerHalfOpened",
    "BreakerOpened",
    "BreakerRecovering",
    "BudgetExhausted",
    "Cancelled",
    "DeadlineExceeded",
    "DependencyUnavailable",
    "Draining",
    "Finished",
    "HedgeDiscarded",
    "HedgeStarted",
    "HedgeSuppressed",
    "HedgeWon",
    "NestedRetry",
    "Panicked",
    "Retrying",
];

#[test]
fn refusals_change_neither_breaker_nor_budget() {
    for_each_seed(aftermath::refusals_leave_no_trace);
}
