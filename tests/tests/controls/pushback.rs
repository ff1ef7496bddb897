//! When a limiter's permits come back, and when it tells callers to.

use nresilience::{Limiter, Verdict};
use nresilience_tests::{Dependency, exact, ms, secs};
use tokio::time::sleep;

use crate::breaker::paused_runtime;
use crate::limiter::{granted, pushback};

#[tokio::test(start_paused = true)]
async fn a_heavier_caller_is_promised_a_longer_turn() {
    for (limiter, turns) in [
        (Limiter::per_second(10), [300, 600, 700]),
        (Limiter::per_window(10, secs(2)), [2000, 2600, 2800]),
    ] {
        granted(&limiter, 10).await;
        for (weight, turn) in [3, 3, 1].into_iter().zip(turns) {
            assert_eq!(pushback(&limiter, weight).await, Some(ms(turn)));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_window_names_the_moment_when_enough_has_left_it() {
    for (weight, wait) in [(2, 7), (4, 7), (5, 8), (7, 8), (8, 9), (10, 9)] {
        let limiter = Limiter::per_window(10, secs(10));
        for _ in 0..3 {
            granted(&limiter, 3).await;
            sleep(secs(1)).await;
        }
        assert_eq!(
            pushback(&limiter, weight).await,
            Some(secs(wait)),
            "{weight}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn promises_lapse_once_a_full_bucket_has_stood_for_fifty_milliseconds() {
    for (idle, turn) in [(50, 1950), (51, 1000)] {
        let limiter = Limiter::per_second(1);
        granted(&limiter, 3).await;
        sleep(ms(1000 + idle)).await;
        assert_eq!(granted(&limiter, 1).await, 1);
        assert_eq!(pushback(&limiter, 1).await, Some(ms(turn)));
    }
}

#[tokio::test(start_paused = true)]
async fn in_a_large_quota_close_grants_leave_together() {
    // Above 1024, grants within a 1024th of the period are close.
    for (quota, in_use) in [(1024, [2, 1, 0]), (1025, [3, 1, 0]), (9999, [3, 1, 0])] {
        let limiter = Limiter::per_window(quota, secs(1024));
        for gap in [1000, 1, 1_022_999] {
            granted(&limiter, 1).await;
            sleep(ms(gap)).await;
        }
        for (in_use, gap) in in_use.into_iter().zip([1000, 1, 0]) {
            assert_eq!(limiter.in_use(), in_use, "{quota}");
            sleep(ms(gap)).await;
        }
    }
}

#[test]
fn a_limiter_survives_a_clock_that_runs_backwards() {
    for limiter in [Limiter::per_second(1), Limiter::per_window(1, secs(1))] {
        paused_runtime().block_on(async {
            sleep(secs(86_400)).await;
            assert_eq!(granted(&limiter, 5).await, 1);
        });
        paused_runtime().block_on(async {
            assert_eq!(pushback(&limiter, 1).await, Some(secs(1)));
            sleep(secs(1)).await;
            assert_eq!(granted(&limiter, 5).await, 1);
        });
    }
}

#[tokio::test(start_paused = true)]
async fn a_grant_that_is_undone_leaves_a_window_as_it_was() {
    let (window, spent) = (
        Limiter::per_window(9, secs(10)),
        Limiter::per_window(1, secs(60)),
    );
    let (policy, dependency) = (exact().attempts(1).build(), Dependency::always(Verdict::OK));
    assert_eq!(
        (granted(&window, 3).await, granted(&spent, 1).await),
        (3, 1)
    );
    // At the moment of the other grants, and then later.
    for _ in 0..2 {
        let claims = [window.weight(2), spent.weight(1)];
        policy
            .run(|| dependency.request())
            .limit(claims)
            .await
            .unwrap_err();
        assert_eq!(window.in_use(), 3);
        sleep(secs(5)).await;
    }
    assert_eq!(granted(&window, 99).await, 9);
}

#[tokio::test(start_paused = true)]
async fn no_later_permit_is_kept_for_a_caller_that_cannot_come_back_for_it() {
    let limiter = Limiter::per_second(1);
    granted(&limiter, 1).await;
    let policy = exact().attempts(1).deadline(ms(2500)).build();
    let dependency = Dependency::always(Verdict::OK);
    for turn in [1, 2, 3, 3, 3] {
        let call = policy.run(|| dependency.request()).limit(&limiter);
        let failure = call.await.unwrap_err();
        assert_eq!(
            failure.library_error().unwrap().retry_after(),
            Some(secs(turn))
        );
    }
    assert_eq!(pushback(&limiter, 1).await, Some(secs(3)));
    assert_eq!(pushback(&limiter, 1).await, Some(secs(4)));
}
