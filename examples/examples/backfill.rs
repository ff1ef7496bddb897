//! A backfill of 1,000 rows, into a server that fails one request in ten and is down for two
//! seconds. The bar stands still in the outage, and no row is lost.
//!
//! `cargo run -p nresilience-examples --features backfill --example backfill`

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::extract::{Path, State};
use axum::{Router, routing::put};
use futures_util::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;
use nresilience::http::ResponseExt;
use nresilience::resilient;
use reqwest::{Client, StatusCode};
use tokio::net::TcpListener;
use tokio::time::{Instant, sleep};

const ROWS: usize = 1_000;
const OUTAGE: Duration = Duration::from_secs(2);

#[resilient(policy = "batch")]
async fn copy(client: &Client, url: &str, row: usize) -> anyhow::Result<()> {
    let response = client.put(format!("{url}/rows/{row}")).send().await?;
    response.ensure_success()?;
    Ok(())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let (url, store) = start_server().await?;
    let client = Client::builder().no_proxy().build()?;

    let bar = ProgressBar::new(ROWS as u64);
    stream::iter(0..ROWS)
        .map(|row| copy(&client, &url, row))
        .buffer_unordered(64)
        .inspect_ok(|()| bar.inc(1))
        .try_collect::<()>()
        .await?;
    bar.finish();

    let store = store.lock().expect("no handler panics");
    assert_eq!(store.rows, (0..ROWS).collect());
    assert!(store.turned_away > 0 && store.errors > 0);
    println!(
        "All {ROWS} rows were stored in {:.1?}, despite {} errors and {} requests in the outage.",
        bar.elapsed(),
        store.errors,
        store.turned_away,
    );
    Ok(())
}

#[derive(Default)]
struct Store {
    rows: HashSet<usize>,
    requests: u64,
    errors: u32,
    turned_away: u32,
    went_down: Option<Instant>,
}

async fn start_server() -> anyhow::Result<(String, Arc<Mutex<Store>>)> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    let store = Arc::default();
    let routes = Router::new().route("/rows/{row}", put(store_row));
    tokio::spawn(axum::serve(listener, routes.with_state(Arc::clone(&store))).into_future());
    Ok((url, store))
}

async fn store_row(State(store): State<Arc<Mutex<Store>>>, Path(row): Path<usize>) -> StatusCode {
    sleep(Duration::from_millis(50)).await;
    let mut store = store.lock().expect("no handler panics");
    store.requests += 1;
    // The outage begins when a third of the rows are in.
    if store.rows.len() >= ROWS / 3
        && store.went_down.get_or_insert_with(Instant::now).elapsed() < OUTAGE
    {
        store.turned_away += 1;
        StatusCode::SERVICE_UNAVAILABLE
    } else if fastrand::Rng::with_seed(store.requests).u8(0..10) == 0 {
        store.errors += 1;
        StatusCode::INTERNAL_SERVER_ERROR
    } else {
        store.rows.insert(row);
        StatusCode::NO_CONTENT
    }
}

#[test]
fn it_loses_no_row() {
    main().unwrap();
}
