//! A reqwest client against a server that stumbles, and then publishes a quota.
//!
//! `cargo run -p nresilience-examples --example client`

use std::error::Error;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{LazyLock, Mutex};
use std::time::Instant;

use axum::Router;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use nresilience::http::{RequestOptions, ResponseExt};
use nresilience::reqwest::build_client;
use reqwest::redirect;
use tokio::net::TcpListener;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let server = serve().await?;
    let builder = reqwest::Client::builder().no_proxy();
    let client = build_client(builder, redirect::Policy::default())?;

    let stock = client.get(format!("{server}/stock")).send().await?;
    println!(
        "GET: {} after {} attempts",
        stock.status(),
        stock.attempt_count()
    );

    // The server may have acted on a POST that failed, so it is not sent again...
    let order = || client.post(format!("{server}/orders")).body("3 bolts");
    let plain = order().send().await?;
    println!(
        "POST: {} after {} attempt",
        plain.status(),
        plain.attempt_count()
    );

    // ...unless a key lets the server tell a copy from a new order.
    let options = RequestOptions::new().mint_idempotency_key();
    let keyed = order().with_extension(options).send().await?;
    println!(
        "POST with a key: {} after {} attempts",
        keyed.status(),
        keyed.attempt_count()
    );

    // The client reads the quota from each response, and waits rather than earn a 429.
    let started = Instant::now();
    for _ in 0..7 {
        let search = client.get(format!("{server}/search")).send().await?;
        println!(
            "search: {} at {:.1} s",
            search.status(),
            started.elapsed().as_secs_f64()
        );
    }
    Ok(())
}

async fn serve() -> std::io::Result<String> {
    let app = Router::new()
        .route("/stock", get(stock))
        .route("/orders", post(order))
        .route("/search", get(search));
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, app).into_future());
    Ok(url)
}

/// Fails twice.
async fn stock() -> StatusCode {
    static REQUESTS: AtomicU32 = AtomicU32::new(0);
    match REQUESTS.fetch_add(1, Ordering::Relaxed) {
        0 | 1 => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::OK,
    }
}

/// Loses its answer to an order that it has not seen before.
async fn order(headers: HeaderMap) -> StatusCode {
    static SEEN: Mutex<Option<Vec<u8>>> = Mutex::new(None);
    let key = headers
        .get("idempotency-key")
        .map(|key| key.as_bytes().to_vec());
    let last = std::mem::replace(&mut *SEEN.lock().unwrap(), key.clone());
    match key.is_some() && key == last {
        true => StatusCode::CREATED,
        false => StatusCode::BAD_GATEWAY,
    }
}

/// Allows three requests in each second.
async fn search() -> impl IntoResponse {
    static STARTED: LazyLock<Instant> = LazyLock::new(Instant::now);
    static USED: Mutex<(u64, u32)> = Mutex::new((0, 0));
    let (second, mut used) = (STARTED.elapsed().as_secs(), USED.lock().unwrap());
    *used = (second, if used.0 == second { used.1 + 1 } else { 1 });
    let status = match used.1 {
        ..=3 => StatusCode::OK,
        _ => StatusCode::TOO_MANY_REQUESTS,
    };
    let quota = format!(
        "limit=3, remaining={}, reset=1",
        3_u32.saturating_sub(used.1)
    );
    (status, [("ratelimit", quota)])
}
