//! A race that is there on purpose, to show that the models can find one.

use std::sync::Arc;

use nresilience::{BreakerState, Policy};

use crate::{Task, fail, model, opens_after, race};

/// Reads the state and then acts on it, as if nothing could come between the two.
fn fail_if_closed(policy: Arc<Policy>) -> bool {
    let closed = policy.status().breaker() == Some(BreakerState::Closed);
    if closed {
        Task::start(async move { policy.run(fail).await });
    }
    closed
}

fn opens_at_once() -> Arc<Policy> {
    Arc::new(
        Policy::builder()
            .attempts(1)
            .breaker(opens_after(1))
            .build(),
    )
}

#[test]
fn one_after_the_other_only_the_first_finds_it_closed() {
    model(|| {
        let policy = opens_at_once();
        assert_eq!([policy.clone(), policy].map(fail_if_closed), [true, false]);
    });
}

#[test]
#[should_panic(expected = "both found it closed")]
fn a_check_that_is_apart_from_its_act_is_caught() {
    model(|| {
        let (left, right) = race(&opens_at_once(), fail_if_closed, fail_if_closed);
        assert!(!(left && right), "both found it closed");
    });
}
