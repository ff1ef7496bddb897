//! The retry budget.

use futures_util::future::join_all;
use nresilience::{Budget, Criticality, Policy, StopReason, Verdict};
use nresilience_tests::{Dependency, exact, ms, secs};
use tokio::time::sleep;

use crate::breaker::paused_runtime;

const NO_FLOOR: Budget = Budget::new().min_per_second(0.0).burst(10);

/// The retries of one call that would go on for ever.
async fn retries_left(policy: &Policy) -> usize {
    let dependency = Dependency::always(Verdict::TRANSIENT);
    assert_eq!(
        dependency.call(policy).await.unwrap_err().reason(),
        StopReason::BudgetExhausted
    );
    dependency.requests() - 1
}

#[tokio::test(start_paused = true)]
async fn successes_buy_exactly_their_fraction() {
    for (fraction, successes, retries) in [
        (0.6, 10, 6),
        (0.1, 10, 1),
        (0.1, 9, 0),
        (1.0 / 3.0, 3, 1),
        (1.0, 99, 10),
    ] {
        let policy = exact()
            .attempts(99)
            .no_backoff()
            .budget(NO_FLOOR.fraction(fraction))
            .build();
        assert_eq!(retries_left(&policy).await, 10);
        Dependency::always(Verdict::OK)
            .calls(&policy, successes)
            .await;
        assert_eq!(retries_left(&policy).await, retries, "{fraction}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_floor_refills_it_up_to_ten_seconds_worth() {
    let policy = exact().attempts(99).no_backoff().build();
    assert_eq!(retries_left(&policy).await, 30);
    // With the pause of the rejection, two seconds.
    sleep(ms(1900)).await;
    assert_eq!(retries_left(&policy).await, 6);
    sleep(secs(3600)).await;
    assert_eq!(retries_left(&policy).await, 30);
    let tiny = exact().budget(Budget::new().min_per_second(0.01)).build();
    assert_eq!(tiny.status().budget_capacity(), Some(1.0));
}

#[tokio::test(start_paused = true)]
async fn without_a_floor_nobody_knows_when_to_return() {
    let policy = exact().attempts(99).no_backoff().budget(NO_FLOOR).build();
    assert_eq!(
        Dependency::always(Verdict::TRANSIENT)
            .call(&policy)
            .await
            .unwrap_err()
            .retry_after(),
        None
    );
}

#[tokio::test(start_paused = true)]
async fn in_an_outage_a_hundred_calls_a_second_send_a_hundred_and_three() {
    let (policy, dependency) = (&exact().build(), &Dependency::always(Verdict::TRANSIENT));
    join_all((0..6000).map(|call| async move {
        sleep(ms(call * 10)).await;
        dependency.calls(policy, 1).await
    }))
    .await;
    // The burst, and three a second for just under a minute.
    assert_eq!(dependency.requests(), 6000 + 30 + 179);
}

#[tokio::test(start_paused = true)]
async fn policies_can_share_one() {
    static OWNER: Policy = exact().attempts(5).no_backoff().budget(NO_FLOOR).build();
    static SHARER: Policy = exact().attempts(3).budget_of(&OWNER).build();
    static SHARERS_SHARER: Policy = exact().attempts(99).no_backoff().budget_of(&SHARER).build();
    let failing = Dependency::always(Verdict::TRANSIENT);
    failing.calls(&OWNER, 1).await;
    failing.calls(&SHARER, 1).await;
    assert_eq!(retries_left(&SHARERS_SHARER).await, 4);
    Dependency::always(Verdict::OK).calls(&SHARER, 10).await;
    assert_eq!(retries_left(&OWNER).await, 1);
}

#[tokio::test(start_paused = true)]
async fn sheddable_work_is_told_when_there_will_be_a_token_above_half() {
    // A token takes two seconds, of which the pause of the rejection is part.
    for (burst, retry_after) in [(4, Some(ms(1900))), (2, Some(ms(1900))), (1, None)] {
        let budget = Budget::new().min_per_second(0.5).burst(burst);
        let builder = exact().attempts(9).no_backoff().ambient_criticality(true);
        let (policy, failing) = (
            builder.budget(budget).build(),
            Dependency::always(Verdict::TRANSIENT),
        );
        let result = Criticality::Sheddable.scope(failing.call(&policy)).await;
        assert_eq!(result.unwrap_err().retry_after(), retry_after, "{burst}");
    }
}

#[test]
fn the_capacity_follows_the_successes_of_the_last_ten_seconds() {
    let default = Budget::new();
    for (budget, successes, retries) in [
        (default, 200, 30),
        (default, 1000, 100),
        (default.fraction(1.0), 1000, 100),
        (default.fraction(0.05), 1000, 50),
        (default.burst(30), 1000, 30),
    ] {
        let check = async move {
            let policy = exact().attempts(999).no_backoff().budget(budget).build();
            Dependency::always(Verdict::OK)
                .calls(&policy, successes)
                .await;
            sleep(secs(9)).await;
            assert_eq!(retries_left(&policy).await, retries, "{budget:?}");
            sleep(secs(1)).await;
            assert_eq!(policy.status().budget_capacity(), Some(30.0));
        };
        on_a_new_thread(check);
    }
}

/// Which successes are sampled depends on how many the thread has seen.
fn on_a_new_thread(test: impl Future<Output = ()> + Send + 'static) {
    std::thread::spawn(|| paused_runtime().block_on(test))
        .join()
        .unwrap();
}

#[test]
fn policies_and_keys_that_take_turns_each_grow_by_their_own_successes() {
    on_a_new_thread(async {
        let (policies, healthy) = (
            [exact().build(), exact().build()],
            Dependency::always(Verdict::OK),
        );
        for _ in 0..5000 {
            for (policy, key) in [(0, 0), (0, 1), (1, 0), (1, 0)] {
                policies[policy]
                    .run(|| healthy.request())
                    .key(key)
                    .await
                    .unwrap();
            }
        }
        let capacities = [(0, 0), (0, 1), (1, 0)].map(|(policy, key)| {
            policies[policy]
                .status_of(&key)
                .unwrap()
                .budget_capacity()
                .unwrap()
                .round()
        });
        // Within 2% of 500, 500 and 1,000, and the same in every run.
        assert_eq!(capacities, [509.0, 496.0, 986.0]);
    });
}

#[test]
fn sheddable_work_leaves_half_of_a_capacity_that_has_grown() {
    on_a_new_thread(async {
        let policy = exact()
            .attempts(999)
            .no_backoff()
            .ambient_criticality(true)
            .build();
        Dependency::always(Verdict::OK).calls(&policy, 1000).await;
        assert_eq!(
            Criticality::Sheddable.scope(retries_left(&policy)).await,
            50
        );
        assert_eq!(retries_left(&policy).await, 50);
    });
}
