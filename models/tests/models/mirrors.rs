//! The atomic that mirrors a healthy breaker, and the tokens of a budget.

use std::future::pending;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use nresilience::{BreakerState, Budget, Policy, StopReason};

use crate::{Task, advance, fail, model, opens_after, race, succeed};

fn failure(policy: Arc<Policy>) {
    Task::start(async move { policy.run(fail).await });
}

/// Whether a call gets through at once. Unlike `status`, it goes by the mirror.
fn success(policy: Arc<Policy>) -> bool {
    let mut call = Task::start(async move { policy.run(succeed).await });
    matches!(call.resume(), Some(Ok(())))
}

fn with_breaker(failures: u32) -> Arc<Policy> {
    Arc::new(
        Policy::builder()
            .attempts(1)
            .breaker(opens_after(failures))
            .build(),
    )
}

#[test]
fn two_failures_at_once_open_the_breaker_for_the_next_call() {
    model(|| {
        let policy = with_breaker(2);
        race(&policy, failure, failure);
        assert!(!success(policy));
    });
}

#[test]
fn a_call_agrees_with_the_status_after_a_reset_has_raced_a_failure() {
    model(|| {
        let policy = with_breaker(1);
        race(&policy, failure, |policy| policy.reset().unwrap());
        let passed = success(policy.clone());
        assert_eq!(
            passed,
            policy.status().breaker() == Some(BreakerState::Closed)
        );
    });
}

#[test]
fn a_success_in_flight_does_not_undo_an_isolation() {
    model(|| {
        let policy = with_breaker(2);
        failure(policy.clone());
        race(&policy, success, |policy| policy.isolate().unwrap());
        assert!(!success(policy));
    });
}

#[test]
fn one_of_two_calls_probes_and_its_slot_returns() {
    fn hang(policy: Arc<Policy>) -> Task<StopReason> {
        Task::start(async move {
            policy
                .run(pending::<io::Result<()>>)
                .await
                .unwrap_err()
                .reason()
        })
    }
    model(|| {
        let policy = with_breaker(1);
        failure(policy.clone());
        advance(Duration::from_secs(1));
        let (mut left, mut right) = race(&policy, hang, hang);
        advance(Duration::from_millis(200));
        let mut ends = [left.resume().copied(), right.resume().copied()];
        ends.sort_by_key(Option::is_some);
        assert_eq!(ends, [None, Some(StopReason::DependencyUnavailable)]);
        drop((left, right));
        assert!(success(policy));
    });
}

fn with_tokens(burst: u32) -> Arc<Policy> {
    let budget = Budget::new().burst(burst).fraction(1.0).min_per_second(0.0);
    Arc::new(
        Policy::builder()
            .attempts(2)
            .no_backoff()
            .budget(budget)
            .build(),
    )
}

#[test]
fn the_last_token_buys_one_retry() {
    fn retried(policy: Arc<Policy>) -> bool {
        let mut call =
            Task::start(async move { policy.run(fail).await.unwrap_err().attempt_count() });
        call.resume() == Some(&2)
    }
    model(|| {
        let (left, right) = race(&with_tokens(1), retried, retried);
        assert_ne!(left, right);
    });
}

#[test]
fn a_deposit_that_races_a_retry_is_not_lost() {
    model(|| {
        let policy = with_tokens(2);
        failure(policy.clone());
        race(&policy, failure, success);
        assert_eq!(policy.status().budget_tokens(), Some(1.0));
    });
}
