//! The rules that open the breaker at a share of failed or slow attempts.

use nresilience::{Breaker, BreakerState, Jitter, Policy, Verdict};
use nresilience_tests::{Dependency, Step, after, ms, secs};
use tokio::time::sleep;

use crate::breaker::{calls_to_open, single, state};

const BREAKER: Breaker = Breaker::new().jitter(Jitter::None);

/// Of every `period` requests, the last is `odd` and the rest take 100 ms.
fn one_in(period: usize, odd: Step) -> Dependency {
    Dependency::new((1..=9999).map(|request| {
        if request % period == 0 {
            odd
        } else {
            after(100, Verdict::OK)
        }
    }))
}

fn failing_one_in(period: usize) -> Dependency {
    one_in(period, after(100, Verdict::TRANSIENT))
}

fn policy(breaker: Breaker) -> Policy {
    single(breaker).build()
}

#[tokio::test(start_paused = true)]
async fn a_failure_ratio_counts_once_the_window_has_enough_calls() {
    let half = BREAKER.failure_ratio(0.5);
    assert_eq!(
        calls_to_open(&policy(half), &failing_one_in(2), 999).await,
        Some(20)
    );
    assert_eq!(
        calls_to_open(&policy(half.min_calls(4)), &failing_one_in(2), 999).await,
        Some(4)
    );
    assert_eq!(
        calls_to_open(&policy(half), &failing_one_in(3), 999).await,
        None
    );
    assert_eq!(
        calls_to_open(&policy(half.window(secs(1))), &failing_one_in(2), 999).await,
        None
    );
}

#[tokio::test(start_paused = true)]
async fn successes_before_the_first_failure_count_until_they_leave_the_window() {
    for (quiet, calls) in [(0, 100), (30, 20)] {
        let policy = policy(BREAKER.failure_ratio(0.5));
        Dependency::always(Verdict::OK).calls(&policy, 100).await;
        sleep(secs(quiet)).await;
        assert_eq!(
            calls_to_open(&policy, &Dependency::always(Verdict::TRANSIENT), 999).await,
            Some(calls)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn failures_are_compared_with_the_dependencys_own_rate() {
    // The usual period, the incident's, and whether three times the usual rate is reached.
    for (usual, incident, opens) in [
        (9999, 5, true),
        (9999, 10, false),
        (10, 5, false),
        (10, 2, true),
    ] {
        let policy = policy(BREAKER.failures_above(3.0));
        assert_eq!(
            calls_to_open(&policy, &failing_one_in(usual), 3000).await,
            None
        );
        let opened = calls_to_open(&policy, &failing_one_in(incident), 3000).await;
        assert_eq!(
            opened.is_some(),
            opens,
            "1 in {usual}, then 1 in {incident}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn there_is_no_usual_rate_before_a_hundred_attempts() {
    let policy = policy(BREAKER.failures_above(1.5).window(secs(5)));
    failing_one_in(9999).calls(&policy, 40).await;
    assert_eq!(calls_to_open(&policy, &failing_one_in(2), 100).await, None);
}

#[tokio::test(start_paused = true)]
async fn repeated_incidents_do_not_become_the_usual_rate() {
    let policy = policy(BREAKER.failures_above(4.0));
    let mut calls = Vec::new();
    for _ in 0..4 {
        failing_one_in(9999).calls(&policy, 600).await;
        calls.push(
            calls_to_open(&policy, &failing_one_in(2), 999)
                .await
                .unwrap(),
        );
        sleep(secs(1)).await;
    }
    // A fifth of a window of 270 to 300 attempts, at one failure in two.
    assert!(
        calls.iter().all(|calls| (108..=120).contains(calls)),
        "{calls:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn slow_successes_open_it_and_a_slow_probe_reopens() {
    let slow = BREAKER.slow_call(ms(100));
    assert_eq!(
        calls_to_open(&policy(slow), &one_in(3, after(101, Verdict::OK)), 999).await,
        None
    );
    assert_eq!(
        calls_to_open(
            &policy(slow.slow_ratio(0.25)),
            &one_in(3, after(101, Verdict::OK)),
            999
        )
        .await,
        Some(20)
    );

    let policy = policy(slow);
    assert_eq!(
        calls_to_open(&policy, &one_in(2, after(101, Verdict::OK)), 999).await,
        Some(20)
    );
    sleep(secs(1)).await;
    assert_eq!(
        Dependency::always(after(101, Verdict::OK))
            .calls(&policy, 1)
            .await,
        1
    );
    assert_eq!(policy.status().break_left(), Some(secs(2)));
}

#[tokio::test(start_paused = true)]
async fn slowness_is_compared_with_the_median_and_a_lasting_change_is_learned() {
    let policy = policy(BREAKER.slow_above(3.0));
    Dependency::always(after(10, Verdict::OK))
        .calls(&policy, 50)
        .await;
    assert_eq!(
        calls_to_open(&policy, &Dependency::always(after(30, Verdict::OK)), 10).await,
        None
    );
    let slower = Dependency::always(after(40, Verdict::OK));
    assert_eq!(calls_to_open(&policy, &slower, 999).await, Some(60));

    // Probes stay slow until the old median has left its five minutes.
    slower.calls(&policy, 2000).await;
    assert_ne!(state(&policy), BreakerState::Closed);
    slower.calls(&policy, 1200).await;
    assert_eq!(slower.calls(&policy, 500).await, 500);
}

#[tokio::test(start_paused = true)]
async fn quick_failures_do_not_lower_the_median() {
    let policy = policy(BREAKER.consecutive_failures(99).slow_above(3.0));
    Dependency::always(after(1, Verdict::TRANSIENT))
        .calls(&policy, 50)
        .await;
    let usual = Dependency::always(after(100, Verdict::OK));
    assert_eq!(calls_to_open(&policy, &usual, 200).await, None);
}
