//! The latch for shutdown.

use std::future::pending;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use nresilience::{Backoff, Jitter, Policy, StopReason, drain};

use crate::{Task, advance, fail, model, race};

#[test]
fn a_call_that_is_about_to_wait_hears_of_a_drain() {
    model(|| {
        let policy = Policy::builder().backoff(Backoff::new().jitter(Jitter::None));
        let policy = Arc::new(policy.build());
        let ((), mut call) = race(
            &policy,
            |_| drain(Duration::from_secs(20)),
            |policy| Task::start(async move { policy.run(fail).await.unwrap_err().reason() }),
        );
        assert_eq!(call.resume(), Some(&StopReason::Draining));
        assert_eq!(policy.status().budget_tokens(), Some(30.0));
    });
}

#[test]
fn the_shorter_of_two_graces_holds() {
    model(|| {
        let policy = Arc::new(Policy::builder().build());
        race(
            &policy,
            |_| drain(Duration::from_secs(1)),
            |_| drain(Duration::from_secs(5)),
        );
        let mut call = Task::start(async move {
            policy
                .run(pending::<io::Result<()>>)
                .await
                .unwrap_err()
                .reason()
        });
        advance(Duration::from_secs(2));
        assert_eq!(call.resume(), Some(&StopReason::DeadlineExceeded));
    });
}
