//! A breaker and a budget for each key.

use std::hash::Hash;

use futures_util::future::join_all;
use nresilience::BreakerState::{self, Closed, HalfOpen, Isolated, Open};
use nresilience::{Budget, Policy, StopReason, Verdict};
use nresilience_tests::{Dependency, after, exact, opens_after, secs};
use tokio::time::sleep;

use crate::breaker::single;

async fn call(policy: &Policy, key: impl Hash, verdict: Verdict) -> StopReason {
    let dependency = Dependency::always(verdict);
    let result = policy.run(|| dependency.request()).key(key).await;
    result.map_or_else(|failure| failure.reason(), |_| StopReason::Succeeded)
}

fn state_of(policy: &Policy, key: impl Hash) -> Option<BreakerState> {
    policy.status_of(&key)?.breaker()
}

#[tokio::test(start_paused = true)]
async fn one_tenants_outage_is_its_own() {
    let policy = exact()
        .breaker(opens_after(3))
        .budget(Budget::new().min_per_second(0.0).burst(5))
        .build();
    call(&policy, "north", Verdict::TRANSIENT).await;
    assert_eq!(
        call(&policy, String::from("north"), Verdict::OK).await,
        StopReason::DependencyUnavailable
    );
    assert_eq!(
        call(&policy, "south", Verdict::OK).await,
        StopReason::Succeeded
    );
    let tokens = |key| {
        policy
            .status_of(key)
            .map(|status| status.budget_tokens().unwrap())
    };
    assert_eq!(
        [tokens("north"), tokens("south"), tokens("west")],
        [Some(3.0), Some(5.0), None]
    );
    assert_eq!(
        (policy.status().breaker(), policy.key_count()),
        (Some(Closed), 2)
    );
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_keys_does_not_close_an_open_breaker() {
    for flood in [Verdict::OK, Verdict::TRANSIENT] {
        let policy = single(opens_after(2).break_for(secs(60))).build();
        call(&policy, "down", Verdict::TRANSIENT).await;
        call(&policy, "down", Verdict::TRANSIENT).await;
        for key in 0..5000 {
            call(&policy, key, flood).await;
        }
        assert_eq!(
            (state_of(&policy, "down"), policy.key_count()),
            (Some(Open), 1024)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn eviction_takes_idle_healthy_keys_first() {
    let policy = single(opens_after(9)).max_keys(4).build();
    call(&policy, "shaky", Verdict::TRANSIENT).await;
    let slow = Dependency::always(after(1000, Verdict::OK));
    let flood = async {
        for key in 0..100 {
            call(&policy, key, Verdict::OK).await;
        }
        assert_eq!(
            [
                state_of(&policy, "shaky"),
                state_of(&policy, "busy"),
                state_of(&policy, 99)
            ],
            [Some(Closed); 3]
        );
    };
    let (busy, ()) = tokio::join!(policy.run(|| slow.request()).key("busy"), flood);
    assert_eq!((busy.unwrap(), policy.key_count()), (1, 4));
}

#[tokio::test(start_paused = true)]
async fn a_key_with_no_room_runs_without_a_breaker() {
    let policy = single(opens_after(1)).max_keys(2).build();
    join_all((0..3).map(|key| call(&policy, key, Verdict::TRANSIENT))).await;
    assert_eq!(
        [0, 1, 2].map(|key| state_of(&policy, key)),
        [Some(Open), Some(Open), None]
    );
    assert_eq!(call(&policy, 2, Verdict::OK).await, StopReason::Succeeded);
    // It neither opens the breaker of calls without a key, nor obeys it, nor probes it.
    assert_eq!(policy.status().breaker(), Some(Closed));
    Dependency::always(Verdict::TRANSIENT)
        .calls(&policy, 1)
        .await;
    for (wait, unkeyed) in [(0, Open), (1, HalfOpen)] {
        sleep(secs(wait)).await;
        assert_eq!(call(&policy, 3, Verdict::OK).await, StopReason::Succeeded);
        assert_eq!(policy.status().breaker(), Some(unkeyed));
    }
    // Breakers that have closed for want of calls make room again.
    for (wait, new) in [(29, None), (1, Some(Closed))] {
        sleep(secs(wait)).await;
        call(&policy, 2, Verdict::OK).await;
        assert_eq!((state_of(&policy, 2), policy.key_count()), (new, 2));
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_with_no_room_shares_no_borrowed_breaker_but_obeys_an_isolation() {
    static READS: Policy = exact()
        .attempts(1)
        .breaker(opens_after(1))
        .max_keys(1)
        .build();
    static WRITES: Policy = exact().attempts(1).breaker_of(&READS).build();
    let _holds_the_only_place = READS
        .run(std::future::pending::<std::io::Result<()>>)
        .key("busy");
    for policy in [&READS, &WRITES] {
        call(policy, "down", Verdict::TRANSIENT).await;
        assert_eq!(call(policy, "up", Verdict::OK).await, StopReason::Succeeded);
        policy.isolate().unwrap();
        assert_eq!(
            call(policy, "up", Verdict::OK).await,
            StopReason::DependencyUnavailable
        );
        policy.reset().unwrap();
        assert_eq!(state_of(policy, "up"), None);
    }
}

#[tokio::test(start_paused = true)]
async fn keys_with_no_room_draw_on_the_budget_of_calls_without_a_key() {
    let budget = Budget::new().min_per_second(0.0).burst(5);
    let policy = exact().budget(budget).max_keys(1).build();
    let _holds_the_only_place = policy
        .run(std::future::pending::<std::io::Result<()>>)
        .key("busy");
    for key in 0..2 {
        call(&policy, key, Verdict::TRANSIENT).await;
    }
    assert_eq!(policy.status().budget_tokens(), Some(1.0));
}

#[tokio::test(start_paused = true)]
async fn isolation_covers_keys_old_and_new() {
    let policy = single(opens_after(1)).build();
    call(&policy, "old", Verdict::OK).await;
    policy.isolate().unwrap();
    for key in ["old", "new"] {
        assert_eq!(
            call(&policy, key, Verdict::OK).await,
            StopReason::DependencyUnavailable
        );
        assert_eq!(state_of(&policy, key), Some(Isolated));
    }
    policy.reset().unwrap();
    assert_eq!(
        call(&policy, "new", Verdict::OK).await,
        StopReason::Succeeded
    );
}

#[tokio::test(start_paused = true)]
async fn a_shared_breaker_is_shared_key_by_key() {
    static READS: Policy = exact().attempts(1).breaker(opens_after(1)).build();
    static WRITES: Policy = exact().attempts(1).breaker_of(&READS).build();
    call(&WRITES, "north", Verdict::TRANSIENT).await;
    assert_eq!(
        call(&READS, "north", Verdict::OK).await,
        StopReason::DependencyUnavailable
    );
    assert_eq!(
        call(&READS, "south", Verdict::OK).await,
        StopReason::Succeeded
    );
}

#[tokio::test(start_paused = true)]
async fn a_key_whose_budget_has_filled_again_goes_before_one_that_is_in_debt() {
    let budget = Budget::new().min_per_second(0.0).fraction(1.0).burst(5);
    let policy = exact().attempts(2).budget(budget).max_keys(2).build();
    call(&policy, "in debt", Verdict::TRANSIENT).await;
    for key in 0..20 {
        for verdict in [Verdict::TRANSIENT, Verdict::OK] {
            call(&policy, key, verdict).await;
        }
    }
    assert_eq!(
        policy.status_of("in debt").unwrap().budget_tokens(),
        Some(4.0)
    );
}

#[tokio::test(start_paused = true)]
async fn a_half_open_key_can_go_once_its_probes_have_had_their_time() {
    let policy = single(opens_after(1)).max_keys(1).build();
    call(&policy, "old", Verdict::TRANSIENT).await;
    sleep(secs(10)).await;
    call(&policy, "old", Verdict::throttled()).await;
    for (wait, old) in [(4, Some(HalfOpen)), (1, None)] {
        sleep(secs(wait)).await;
        call(&policy, "new", Verdict::OK).await;
        assert_eq!(state_of(&policy, "old"), old);
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_that_has_got_over_a_failure_goes_before_one_that_has_not() {
    let policy = single(opens_after(9)).max_keys(2).build();
    call(&policy, "shaky", Verdict::TRANSIENT).await;
    for key in 0..20 {
        for verdict in [Verdict::TRANSIENT, Verdict::OK] {
            call(&policy, key, verdict).await;
        }
    }
    assert_eq!(state_of(&policy, "shaky"), Some(Closed));
}

#[tokio::test(start_paused = true)]
async fn sharing_does_not_pin_the_owners_keys() {
    static READS: Policy = exact()
        .attempts(1)
        .breaker(opens_after(1))
        .max_keys(4)
        .build();
    static WRITES: Policy = exact().attempts(1).breaker_of(&READS).max_keys(4).build();
    for key in 0..4 {
        call(&WRITES, key, Verdict::OK).await;
    }
    for key in 4..8 {
        call(&READS, key, Verdict::OK).await;
        assert_eq!(state_of(&READS, key), Some(Closed));
    }
    // The two meet again at a key that only the owner had forgotten.
    let forgotten = (0..4).find(|key| state_of(&READS, key).is_none()).unwrap();
    call(&WRITES, forgotten, Verdict::TRANSIENT).await;
    assert_eq!(
        (state_of(&READS, forgotten), READS.status().breaker()),
        (Some(Open), Some(Closed))
    );
}
