//! A function that fails twice and then succeeds.
//!
//! `cargo run --example first_retry`

use nresilience::{Attempt, Classify, resilient};

#[derive(Debug, thiserror::Error, Classify)]
enum StockError {
    #[error("the replica is restarting")]
    #[transient]
    Restarting,

    // Unmarked, so permanent: it is never retried.
    #[error("no such item")]
    NoSuchItem,

    // Timeouts and rejections arrive here.
    #[error(transparent)]
    Resilience(#[from] nresilience::Error),
}

#[resilient]
async fn stock(item: &str) -> Result<u32, StockError> {
    let attempt = Attempt::current().map_or(1, |attempt| attempt.number());
    println!("{item}: attempt {attempt}");
    match item {
        "bolts" if attempt < 3 => Err(StockError::Restarting),
        "bolts" => Ok(12),
        _ => Err(StockError::NoSuchItem),
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    for item in ["bolts", "unobtainium"] {
        println!("{item}: {:?}", stock(item).await);
    }
}
