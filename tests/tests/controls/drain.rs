//! Shutting down. Each test has a latch of its own, from its sandbox.

use std::time::Duration;

use nresilience::testing::Sandbox;
use nresilience::{BreakerState, Deadline, Hedge, StopReason, Verdict, drain, is_draining};
use nresilience_tests::{Dependency, Said, after, exact, hang, ms, opens_after, secs, timed};
use tokio::time::sleep;

use crate::hedge::warm;

#[tokio::test(start_paused = true)]
async fn first_attempts_run_and_nothing_is_retried() {
    Sandbox::start();
    assert!(!is_draining());
    drain(Duration::MAX);
    assert!(is_draining());
    let (policy, dependency) = (
        exact().build(),
        Dependency::new([Verdict::OK, Verdict::TRANSIENT]),
    );
    assert_eq!(dependency.call(&policy).await.unwrap(), 1);
    let (failure, took) = timed(dependency.call(&policy)).await;
    assert_eq!(
        (failure.unwrap_err().reason(), dependency.requests(), took),
        (StopReason::Draining, 2, ms(0))
    );
    assert_eq!(policy.status().budget_tokens(), Some(30.0));
}

#[tokio::test(start_paused = true)]
async fn it_comes_after_the_last_attempt_and_before_the_deadline() {
    Sandbox::start();
    drain(secs(60));
    let throttled = Dependency::always(Verdict::throttled().after(secs(3600)));
    assert_eq!(
        throttled
            .call(&exact().attempts(1).build())
            .await
            .unwrap_err()
            .reason(),
        StopReason::AttemptsExhausted
    );
    assert_eq!(
        throttled.call(&exact().build()).await.unwrap_err().reason(),
        StopReason::Draining
    );
}

#[tokio::test(start_paused = true)]
async fn a_call_between_attempts_ends_at_once_with_its_error() {
    Sandbox::start();
    let pushback = Verdict::throttled().after(secs(20));
    let call =
        tokio::spawn(
            async move { timed(Dependency::always(pushback).call(&exact().build())).await },
        );
    sleep(secs(3)).await;
    drain(secs(60));
    let (failure, took) = call.await.unwrap();
    let failure = failure.unwrap_err();
    assert_eq!(
        (failure.reason(), failure.retry_after(), took),
        (StopReason::Draining, Some(secs(17)), secs(3))
    );
    assert_eq!(failure.into_error(), Some(Said(1, pushback)));
}

#[tokio::test(start_paused = true)]
async fn new_calls_get_the_grace_left_and_its_end_is_no_evidence() {
    Sandbox::start();
    let policy = exact().breaker(opens_after(1)).build();
    let (earlier, later) = (
        Dependency::always(after(8000, Verdict::OK)),
        Dependency::always(hang()),
    );
    let shutdown = async {
        drain(secs(5));
        drain(secs(50));
        sleep(secs(2)).await;
        timed(later.call(&policy)).await
    };
    let (earlier, (failure, took)) = tokio::join!(biased; earlier.call(&policy), shutdown);
    assert_eq!(
        (earlier.unwrap(), failure.unwrap_err().reason(), took),
        (1, StopReason::DeadlineExceeded, secs(3))
    );
    assert_eq!(policy.status().breaker(), Some(BreakerState::Closed));

    let too_late = later.call(&policy).await.unwrap_err();
    assert_eq!(
        too_late.to_string(),
        "default: the grace period of the shutdown ran out (set by `drain`)"
    );
    assert_eq!(later.requests(), 1);
}

#[tokio::test(start_paused = true)]
async fn of_two_deadlines_that_have_passed_the_earlier_is_named() {
    Sandbox::start();
    let policy = exact().ambient_deadline(true).build();
    let too_late = |scope| {
        Deadline::after(scope).scope(async {
            sleep(secs(5)).await;
            let failure = Dependency::always(Verdict::OK).call(&policy).await;
            failure.unwrap_err().to_string()
        })
    };
    drain(secs(2));
    assert_eq!(
        tokio::join!(too_late(secs(1)), too_late(secs(3))),
        (
            "default: the deadline inherited from the caller passed (followed by `ambient_deadline`)".to_owned(),
            "default: the grace period of the shutdown ran out (set by `drain`)".to_owned()
        )
    );
}

#[tokio::test(start_paused = true)]
async fn nothing_is_hedged() {
    Sandbox::start();
    let (policy, timeline) = warm(exact().hedge(Hedge::new())).await;
    drain(secs(60));
    assert_eq!(
        Dependency::always(after(500, Verdict::OK))
            .call(&policy)
            .await
            .unwrap(),
        1
    );
    assert_eq!(timeline.take_only("hedge"), ["hedge suppressed Draining"]);
}
