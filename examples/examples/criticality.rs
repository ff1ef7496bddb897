//! A backfill runs into an outage, and leaves half the retry budget for checkouts.
//!
//! `cargo run --example criticality`

use std::io;

use nresilience::{Budget, Criticality, Failure, Policy, resilient};

static CATALOGUE: Policy = Policy::builder()
    .attempts(100)
    .no_backoff()
    .budget(Budget::new().burst(20).min_per_second(0.0))
    .ambient_criticality(true)
    .build();

#[resilient(policy = CATALOGUE)]
async fn price() -> Result<u32, Failure<io::Error>> {
    Err(io::Error::from(io::ErrorKind::ConnectionRefused))?
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    for level in [
        Criticality::Sheddable,
        Criticality::Sheddable,
        Criticality::Critical,
    ] {
        if let Err(failure) = level.scope(price()).await {
            let tokens = CATALOGUE.status().budget_tokens().unwrap_or_default();
            println!(
                "{level:9}  {:2} retries, {tokens:2} tokens left: {failure}",
                failure.attempt_count() - 1
            );
        }
    }
}
