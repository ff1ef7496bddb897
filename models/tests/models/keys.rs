//! The table of keys, whose eviction reads each key's mirrors and its count of users.

use std::sync::Arc;

use nresilience::{BreakerState, Policy};

use crate::{Task, fail, model, opens_after, race, succeed};

fn keyed(failures: u32) -> Arc<Policy> {
    let policy = Policy::builder().attempts(1).max_keys(1);
    Arc::new(policy.breaker(opens_after(failures)).build())
}

fn failure(policy: Arc<Policy>) {
    Task::start(async move { policy.run(fail).key("down").await.is_ok() });
}

fn breaker(policy: &Policy) -> Option<BreakerState> {
    policy.status_of("down")?.breaker()
}

#[test]
fn two_first_calls_share_one_state() {
    model(|| {
        let policy = keyed(2);
        race(&policy, failure, failure);
        assert_eq!(breaker(&policy), Some(BreakerState::Open));
    });
}

#[test]
fn a_key_is_not_evicted_as_its_breaker_opens() {
    model(|| {
        let policy = keyed(1);
        let (release, released) = tokio::sync::oneshot::channel::<()>();
        let held = policy.clone();
        let mut call = Task::start(async move {
            let call = held.run(fail).key("down");
            released.await.unwrap();
            call.await.is_ok()
        });
        release.send(()).unwrap();
        let failing = std::spawn(move || call.resume().copied());
        let other = policy.clone();
        Task::start(async move { other.run(succeed).key("new").await.is_ok() });
        assert_eq!(failing.join().unwrap(), Some(false));
        assert_eq!(breaker(&policy), Some(BreakerState::Open));
    });
}

#[test]
fn a_key_that_appears_during_an_isolation_is_isolated() {
    model(|| {
        let policy = keyed(2);
        race(&policy, failure, |policy| policy.isolate().unwrap());
        assert_eq!(breaker(&policy), Some(BreakerState::Isolated));
    });
}

#[test]
fn a_key_that_appears_during_a_reset_is_not_left_isolated() {
    model(|| {
        let policy = keyed(2);
        policy.isolate().unwrap();
        race(&policy, failure, |policy| policy.reset().unwrap());
        assert_eq!(breaker(&policy), Some(BreakerState::Closed));
    });
}

#[test]
fn a_borrower_meets_the_owner_again_after_an_eviction_has_raced_its_call() {
    fn success(policy: Arc<Policy>, key: &'static str) {
        Task::start(async move { policy.run(succeed).key(key).await.is_ok() });
    }
    model(|| {
        let owner: &Arc<Policy> = Box::leak(Box::new(keyed(1)));
        let borrower = Arc::new(Policy::builder().attempts(1).breaker_of(owner).build());
        race(
            &Arc::new((owner, borrower.clone())),
            |both| success(both.0.clone(), "new"),
            |both| success(both.1.clone(), "down"),
        );
        failure(borrower);
        assert_eq!(breaker(owner), Some(BreakerState::Open));
    });
}
