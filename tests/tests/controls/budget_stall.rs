//! The budget, once retries of timeouts have stopped helping.

use futures_util::future::join_all;
use nresilience::{Budget, OnRejection, Policy, PolicyBuilder, StopReason, Verdict};
use nresilience_tests::{Dependency, Step, after, exact, hang, secs, timed};

fn impatient() -> PolicyBuilder {
    exact().attempt_timeout(secs(1))
}

/// The attempts of each of `calls` in turn, to a dependency that always does `step`.
async fn attempts(policy: &Policy, step: impl Into<Step> + Copy, calls: usize) -> Vec<usize> {
    let mut attempts = Vec::new();
    for _ in 0..calls {
        let dependency = Dependency::always(step);
        _ = dependency.call(policy).await;
        attempts.push(dependency.requests());
    }
    attempts
}

#[tokio::test(start_paused = true)]
async fn timeouts_are_not_retried_once_the_retries_of_five_calls_have_timed_out() {
    let policy = impatient().build();
    assert_eq!(attempts(&policy, hang(), 7).await, [3, 3, 3, 3, 2, 1, 1]);
    let failure = Dependency::always(hang()).call(&policy).await.unwrap_err();
    assert_eq!(
        (failure.reason(), failure.retry_after()),
        (StopReason::BudgetExhausted, None)
    );
    // A failure that is an answer leaves nothing in the server's queue.
    assert_eq!(attempts(&policy, Verdict::TRANSIENT, 1).await, [3]);
}

#[tokio::test(start_paused = true)]
async fn three_successes_bring_the_retries_back_after_a_long_stall() {
    for (successes, retried) in [(2, false), (3, true)] {
        let policy = impatient().build();
        attempts(&policy, hang(), 50).await;
        attempts(&policy, Verdict::OK, successes).await;
        let dependency = Dependency::new([hang(), Verdict::OK.into()]);
        assert_eq!(dependency.call(&policy).await.is_ok(), retried);
    }
}

#[tokio::test(start_paused = true)]
async fn neither_a_blip_nor_one_long_call_is_a_stall() {
    let policy = impatient().build();
    let blips: Vec<_> = (0..30)
        .map(|_| Dependency::new([hang(), Verdict::OK.into()]))
        .collect();
    let results = join_all(blips.iter().map(|blip| blip.call(&policy))).await;
    assert!(results.iter().all(Result::is_ok));

    let persistent = impatient().attempts(20).build();
    assert_eq!(attempts(&persistent, hang(), 2).await, [20, 20]);
}

#[tokio::test(start_paused = true)]
async fn a_written_floor_and_a_call_that_waits_go_on_retrying() {
    let written = impatient().budget(Budget::new().min_per_second(3.0));
    for policy in [
        written,
        impatient().on_rejection(OnRejection::Wait),
        impatient().no_budget(),
    ] {
        assert_eq!(attempts(&policy.build(), hang(), 8).await, [3; 8]);
    }
}

#[tokio::test(start_paused = true)]
async fn in_a_stall_a_presets_timeout_gives_way_to_the_deadline() {
    let policy = exact().build();
    attempts(&policy, hang(), 5).await;
    let slow = Dependency::always(after(25_000, Verdict::OK));
    let (result, took) = timed(slow.call(&policy)).await;
    assert_eq!((result.unwrap(), took), (1, secs(25)));
}
