//! A backfill runs into an outage, and leaves half the retry budget for checkouts.
//!
//! `cargo run --example criticality`

use std::io;
use std::net::SocketAddr;

use nresilience::{Budget, Criticality, Failure, Policy, resilient};
use tokio::io::AsyncReadExt;
use tokio::net::{TcpSocket, TcpStream};

static CATALOGUE: Policy = Policy::builder()
    .attempts(100)
    .no_backoff()
    .budget(Budget::new().burst(20).min_per_second(0.0))
    .ambient_criticality(true)
    .build();

#[resilient(policy = CATALOGUE)]
async fn price(catalogue: SocketAddr) -> Result<u32, Failure<io::Error>> {
    Ok(TcpStream::connect(catalogue).await?.read_u32().await?)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> io::Result<()> {
    // The catalogue has its port but does not listen, so every connection is refused.
    let socket = TcpSocket::new_v4()?;
    socket.bind(([127, 0, 0, 1], 0).into())?;
    let catalogue = socket.local_addr()?;

    for level in [
        Criticality::Sheddable,
        Criticality::Sheddable,
        Criticality::Critical,
    ] {
        if let Err(failure) = level.scope(price(catalogue)).await {
            let tokens = CATALOGUE.status().budget_tokens().unwrap_or_default();
            println!(
                "{level:9}  {:2} retries, {tokens:2} tokens left: {failure}",
                failure.attempt_count() - 1
            );
        }
    }
    Ok(())
}
