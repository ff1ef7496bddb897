//! The budget, once retries of timeouts have stopped helping.

use futures_util::future::join_all;
use nresilience::{Budget, OnRejection, Policy, PolicyBuilder, StopReason, Verdict};
use nresilience_tests::{Dependency, Step, after, exact, hang, ms, secs, timed};

use crate::hedge::AT_50_MS;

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

#[tokio::test(start_paused = true)]
async fn a_permanent_error_is_an_answer_that_ends_a_stall() {
    for (verdict, retried) in [(Verdict::PERMANENT, true), (Verdict::TRANSIENT, false)] {
        let policy = impatient().build();
        attempts(&policy, hang(), 50).await;
        attempts(&policy, verdict, 3).await;
        let dependency = Dependency::new([hang(), Verdict::OK.into()]);
        assert_eq!(dependency.call(&policy).await.is_ok(), retried);
    }
}

#[tokio::test(start_paused = true)]
async fn a_quiet_client_does_not_remember_an_old_stall() {
    for (quiet, retried) in [(100, false), (120, true), (86_400, true)] {
        let policy = impatient().build();
        attempts(&policy, hang(), 10).await;
        tokio::time::sleep(secs(quiet)).await;
        let dependency = Dependency::new([hang(), Verdict::OK.into()]);
        assert_eq!(dependency.call(&policy).await.is_ok(), retried);
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_stall_has_one_retry_every_two_minutes() {
    let policy = impatient().build();
    attempts(&policy, hang(), 5).await;
    // Each call takes 1.1 s.
    let attempts = attempts(&policy, hang(), 250).await;
    assert_eq!(attempts.iter().sum::<usize>(), 252);
}

#[tokio::test(start_paused = true)]
async fn a_stall_ends_even_if_only_retries_can_succeed() {
    let policy = impatient().build();
    attempts(&policy, hang(), 5).await;
    let mut succeeded = Vec::new();
    for _ in 0..150 {
        let cold = Dependency::new([hang(), Verdict::OK.into()]);
        succeeded.push(cold.call(&policy).await.is_ok());
    }
    assert_eq!(succeeded[110..], [true; 40]);
}

#[tokio::test(start_paused = true)]
async fn in_a_stall_a_failover_still_goes_to_the_targets_that_it_has_not_tried() {
    let unguarded = impatient().no_breaker();
    for (policy, millis) in [
        (impatient(), 1000),
        (unguarded, 1000),
        (unguarded.hedge(AT_50_MS), 50),
    ] {
        let policy = policy.build();
        let call = async |replicas: [Dependency; 2]| {
            let call = policy.failover([0, 1], |replica: usize| replicas[replica].request());
            let (result, took) = timed(call.into_future()).await;
            (result.is_ok(), took)
        };
        let up = || Dependency::always(Verdict::OK);
        join_all((0..200).map(|_| call([up(), up()]))).await;
        let down = || Dependency::always(hang());
        join_all((0..6).map(|_| call([down(), down()]))).await;
        assert_eq!(call([down(), up()]).await, (true, ms(millis)));
    }
}
