//! Requests a second, as a share of a bare client's.
//!
//! In each round every client sends one short batch, in an order that rotates, and is
//! compared with the bare client's batch of that round, so that a change in the machine's
//! load hits all alike. The bare client runs twice, which shows the noise.

use std::time::Instant;

use tokio::runtime::Builder;
use tokio::task::JoinSet;

use crate::{Case, Client, clients};

const BATCH: usize = 256;

pub(crate) fn compare(server: &str, rounds: usize) {
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let clients = clients();
    for (name, path, tasks) in [
        ("one request at a time", "plain", 1),
        ("16 at a time", "plain", 16),
        ("16 at a time, with a published quota", "quota", 16),
    ] {
        println!("\n{name}; medians of {rounds} rounds of {BATCH} requests");
        let case = Case {
            posts: false,
            url: format!("{server}/{path}"),
        };
        runtime.block_on(measure(&clients, &case, tasks, rounds));
    }
}

/// The seconds that one batch takes.
async fn time(client: &Client, case: &Case, tasks: usize) -> f64 {
    let (started, mut running) = (Instant::now(), JoinSet::new());
    for _ in 0..tasks {
        let (client, case) = (client.clone(), case.clone());
        running.spawn(async move {
            for _ in 0..BATCH / tasks {
                client.fetch(&case).await;
            }
        });
    }
    running.join_all().await;
    started.elapsed().as_secs_f64()
}

async fn measure(clients: &[(&str, Client)], case: &Case, tasks: usize, rounds: usize) {
    for (_, client) in clients {
        time(client, case, tasks).await;
    }
    let mut times = vec![Vec::new(); clients.len()];
    for round in 0..rounds.max(1) {
        for index in (0..clients.len()).map(|turn| (round + turn) % clients.len()) {
            times[index].push(time(&clients[index].1, case, tasks).await);
        }
    }
    println!(
        "{:<22}{:>12}{:>10}   middle half",
        "", "requests/s", "of bare"
    );
    for ((name, _), own) in clients.iter().zip(&times) {
        let [_, rate, _] = quartiles(own.iter().map(|time| BATCH as f64 / time));
        let shares = own
            .iter()
            .zip(&times[0])
            .map(|(own, bare)| 100.0 * bare / own);
        let [low, share, high] = quartiles(shares);
        println!("{name:<22}{rate:>12.0}{share:>9.1}%   {low:.1} to {high:.1}%");
    }
}

fn quartiles(samples: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut samples: Vec<_> = samples.collect();
    samples.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| samples[samples.len() * quarter / 4])
}
