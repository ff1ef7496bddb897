//! Watching policies, and changing them while the program runs.
#![cfg(feature = "operate")]

mod explain;
mod files;
mod giving_up;
mod health;
#[cfg(feature = "http")]
mod hosts;
mod limiters;
mod logs;
mod metrics;
mod problems;
mod reload;
mod settings;

use std::sync::Arc;

use nresilience::{Policy, PolicyBuilder, config};
use tokio::sync::{Mutex, MutexGuard};

/// A registered policy, listed until it is dropped.
fn listed(name: &str, builder: PolicyBuilder) -> Arc<Policy> {
    let policy = Arc::new(builder.build().with_name(name));
    nresilience::health::register(&policy);
    policy
}

/// The process has one configuration and one list of policies, which a report reads on
/// its own test's clock. So tests take turns with them. Each starts with no overrides.
async fn turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::const_new(());
    let turn = TURN.lock().await;
    config::apply(&config::Config::default()).unwrap();
    turn
}

fn overrides(name: &str) -> Vec<String> {
    let report = nresilience::health::report();
    report.policy(name).unwrap().overrides.clone()
}

fn messages(result: Result<(), config::Error>) -> Vec<String> {
    let error = result.unwrap_err();
    error.problems().iter().map(ToString::to_string).collect()
}
