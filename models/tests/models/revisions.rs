//! Swapping the configuration in force.

use std::sync::Arc;
use std::time::Duration;

use nresilience::{Attempt, Policy, config, health};

use crate::{Task, fail, model, race};

/// Gives each attempt as many seconds as there are attempts.
fn apply(attempts: u32) {
    let keys = format!("attempts = {attempts}\nattempt_timeout = '{attempts}s'");
    config::apply_toml(&format!("[policy.reloaded]\n{keys}")).unwrap();
}

/// The attempts of a failing call, all of which had the time that goes with that number.
fn attempts(policy: Arc<Policy>) -> u32 {
    let mut call = Task::start(async move {
        let (sender, times) = std::sync::mpsc::channel();
        let attempt = move || {
            sender
                .send(Attempt::current().unwrap().time_left())
                .unwrap();
            fail()
        };
        let count = policy.run(attempt).await.unwrap_err().attempt_count();
        assert!(
            times
                .try_iter()
                .all(|time| time == Duration::from_secs(count.into()))
        );
        count
    });
    *call.resume().unwrap()
}

#[test]
fn a_call_runs_wholly_under_the_old_configuration_or_the_new() {
    model(|| {
        let policy = Policy::builder()
            .name("reloaded")
            .attempts(3)
            .no_backoff()
            .no_budget();
        let policy = Arc::new(policy.build());
        // Only a process that has applied a configuration looks for one at a registration,
        // and each execution must take the same steps.
        config::apply_toml("").unwrap();
        health::register(&policy);
        apply(1);
        let ((), seen) = race(&policy, |_| apply(2), attempts);
        assert!(matches!(seen, 1 | 2), "{seen}");
        assert_eq!(attempts(policy), 2);
        config::apply_toml("").unwrap();
    });
}
