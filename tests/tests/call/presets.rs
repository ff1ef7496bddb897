//! What is written over a preset.

use std::io;

use nresilience::{Backoff, Breaker, Budget, Ceiling, Hedge, Policy, Verdict, resilient};
use nresilience_tests::{Dependency, exact, secs};

#[tokio::test(start_paused = true)]
async fn the_database_preset_needs_proof_unless_the_code_asks_for_repeats() {
    let database = Policy::database().attempts(3);
    let proof = Verdict::TRANSIENT.not_carried_out();
    for (builder, verdict, requests) in [
        (database, Verdict::TRANSIENT, 1),
        (database, proof, 3),
        (database.repeatable(true), Verdict::TRANSIENT, 3),
        (database.hedge(Hedge::new()), Verdict::TRANSIENT, 3),
        (database.ceiling(Ceiling::new()), Verdict::TRANSIENT, 3),
        (
            database.hedge(Hedge::new()).no_hedge(),
            Verdict::TRANSIENT,
            1,
        ),
    ] {
        let dependency = Dependency::always(verdict);
        dependency.calls(&builder.build(), 1).await;
        assert_eq!(dependency.requests(), requests, "{builder:?}");
    }
}

#[test]
fn a_hedge_or_a_ceiling_beside_a_written_if_unsent_is_a_problem() {
    let careful = Policy::database().repeatable_if_unsent();
    let invalid = careful
        .hedge(Hedge::new())
        .ceiling(Ceiling::new())
        .try_build()
        .unwrap_err();
    let keys: Vec<_> = invalid
        .problems()
        .iter()
        .map(|problem| problem.key())
        .collect();
    assert_eq!(keys, ["hedge", "ceiling"]);
}

#[tokio::test(start_paused = true)]
async fn with_no_deadline_a_pushback_is_waited_out_up_to_five_minutes_or_a_written_max_delay() {
    let capped = |seconds| exact().backoff(Backoff::new().max_delay(secs(seconds)));
    for (builder, longest) in [
        (exact(), 300),
        (Policy::database().repeatable(true), 300),
        (capped(30), 30),
        (capped(900), 900),
    ] {
        let policy = builder.attempts(2).attempt_timeout(secs(1)).build();
        for (pushback, expected) in [(longest, &[0, longest * 1000][..]), (longest + 1, &[0])] {
            let dependency = Dependency::always(Verdict::throttled().after(secs(pushback)));
            dependency.calls(&policy, 1).await;
            assert_eq!(dependency.arrivals(), expected, "{builder:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_presets_cap_still_caps_the_curve_under_an_override() {
    static ORDERS: Policy = Policy::database().build();
    #[resilient(policy = ORDERS, repeatable, attempts = 4, backoff(factor = 10, jitter = "none"))]
    async fn read(dependency: &Dependency) -> io::Result<usize> {
        (dependency.request().await).map_err(|_| io::ErrorKind::ConnectionReset.into())
    }
    let dependency = Dependency::always(Verdict::TRANSIENT);
    read(&dependency).await.unwrap_err();
    assert_eq!(dependency.arrivals(), [0, 25, 275, 775]);
}

#[test]
fn the_last_call_says_whether_a_control_is_shared() {
    static OWNER: Policy = Policy::http().budget(Budget::new().burst(7)).build();
    let own = Budget::new().burst(9);
    for (builder, capacity) in [
        (exact().budget(own).budget_of(&OWNER), Some(7.0)),
        (exact().budget_of(&OWNER).budget(own), Some(9.0)),
        (exact().no_budget().budget_of(&OWNER), Some(7.0)),
        (exact().budget_of(&OWNER).no_budget(), None),
    ] {
        assert_eq!(builder.build().status().budget_capacity(), capacity);
    }
    let replaced = exact().breaker_of(&OWNER).breaker(Breaker::new()).build();
    replaced.isolate().unwrap();
    assert_ne!(replaced.status().breaker(), OWNER.status().breaker());
}
