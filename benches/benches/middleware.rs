//! Throughput on loopback: a bare reqwest client, this middleware, and reqwest-retry.
//!
//! `cargo bench -p nresilience-benches --features http --bench middleware [-- ROUNDS]`
//!
//! All use one connection pool. In each round every client sends one short batch,
//! in an order that rotates, and is compared with the bare client's batch of that
//! round, so that a change in the machine's load hits all alike. The bare client
//! runs twice, which shows the noise.

use std::time::Instant;

use axum::Router;
use axum::routing::get;
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware};
use reqwest_retry::RetryTransientMiddleware;
use reqwest_retry::policies::ExponentialBackoff;
use tokio::runtime::Builder;
use tokio::task::JoinSet;

const BATCH: usize = 256;
const BODY: &str = r#"{"item":"bolts","count":12}"#;

#[derive(Clone)]
enum Client {
    Bare(reqwest::Client),
    Wrapped(ClientWithMiddleware),
}

impl Client {
    async fn fetch(&self, url: &str) {
        let response = match self {
            Self::Bare(client) => client.get(url).send().await.unwrap(),
            Self::Wrapped(client) => client.get(url).send().await.unwrap(),
        };
        assert_eq!(response.bytes().await.unwrap(), BODY);
    }

    /// The seconds that one batch takes.
    async fn time(&self, url: &str, tasks: usize) -> f64 {
        let (started, mut running) = (Instant::now(), JoinSet::new());
        for _ in 0..tasks {
            let (client, url) = (self.clone(), url.to_owned());
            running.spawn(async move {
                for _ in 0..BATCH / tasks {
                    client.fetch(&url).await;
                }
            });
        }
        running.join_all().await;
        started.elapsed().as_secs_f64()
    }
}

fn main() {
    let given = std::env::args().find_map(|argument| argument.parse().ok());
    let rounds = given.unwrap_or(if cfg!(debug_assertions) { 2 } else { 300 });
    let server = serve();
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();

    let bare = reqwest::Client::builder().no_proxy().build().unwrap();
    let backoff = ExponentialBackoff::builder().build_with_max_retries(2);
    let peer =
        ClientBuilder::new(bare.clone()).with(RetryTransientMiddleware::new_with_policy(backoff));
    let clients = [
        ("bare reqwest", Client::Bare(bare.clone())),
        ("bare reqwest, again", Client::Bare(bare.clone())),
        (
            "nresilience",
            Client::Wrapped(nresilience::reqwest::client(bare)),
        ),
        ("reqwest-retry", Client::Wrapped(peer.build())),
    ];
    for (case, path, tasks) in [
        ("one request at a time", "plain", 1),
        ("16 at a time", "plain", 16),
        ("16 at a time, with a published quota", "quota", 16),
    ] {
        println!("\n{case}; medians of {rounds} rounds of {BATCH} requests");
        runtime.block_on(compare(
            &clients,
            &format!("{server}/{path}"),
            tasks,
            rounds,
        ));
    }
}

async fn compare(clients: &[(&str, Client)], url: &str, tasks: usize, rounds: usize) {
    for (_, client) in clients {
        client.time(url, tasks).await;
    }
    let mut times = vec![Vec::new(); clients.len()];
    for round in 0..rounds.max(1) {
        for index in (0..clients.len()).map(|turn| (round + turn) % clients.len()) {
            times[index].push(clients[index].1.time(url, tasks).await);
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

/// Starts the server on a thread of its own, and gives its URL.
fn serve() -> String {
    let quota = [
        ("x-ratelimit-limit", "1000000"),
        ("x-ratelimit-remaining", "999999"),
        ("x-ratelimit-reset", "60"),
    ];
    let app = Router::new()
        .route("/plain", get(BODY))
        .route("/quota", get((quota, BODY)));
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let listener = runtime
        .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
        .unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || runtime.block_on(axum::serve(listener, app).into_future()));
    url
}
