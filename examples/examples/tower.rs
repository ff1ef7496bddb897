//! The two tower layers: one over hyper's client, one over a service of your own.
//!
//! `cargo run -p nresilience-examples --features tower --example tower`

use std::io;
use std::sync::atomic::{AtomicU32, Ordering};

use axum::Router;
use axum::http::{Request, StatusCode};
use http_body_util::BodyExt;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use nresilience::http::{Resilience, ResponseExt};
use nresilience::tower::{HttpLayer, PolicyLayer};
use nresilience::{Attempt, Limiter, Policy};
use tokio::net::TcpListener;
use tower::{BoxError, ServiceBuilder, ServiceExt};

static CACHE: Policy = Policy::builder().name("cache").build();

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/stock", listener.local_addr()?);
    tokio::spawn(axum::serve(listener, Router::new().fallback(stock)).into_future());

    let client = ServiceBuilder::new()
        .layer(HttpLayer::new(
            Resilience::new().limit(Limiter::per_second(50)),
        ))
        .service(Client::builder(TokioExecutor::new()).build_http());
    let response = client
        .oneshot(Request::get(url).body(String::new())?)
        .await?;
    let attempts = response.attempt_count();
    let body = response.ensure_success()?.collect().await?.to_bytes();
    println!("hyper: {body:?} after {attempts} attempts");

    let cache = ServiceBuilder::new()
        .layer(PolicyLayer::new(&CACHE))
        .service_fn(look_up);
    println!("cache: {}", cache.oneshot("bolts").await?);
    Ok(())
}

/// Fails once.
async fn stock() -> Result<&'static str, StatusCode> {
    static REQUESTS: AtomicU32 = AtomicU32::new(0);
    match REQUESTS.fetch_add(1, Ordering::Relaxed) {
        0 => Err(StatusCode::SERVICE_UNAVAILABLE),
        _ => Ok("12 bolts"),
    }
}

/// Loses its connection once.
async fn look_up(key: &'static str) -> io::Result<String> {
    match Attempt::current().map_or(1, |attempt| attempt.number()) {
        1 => Err(io::ErrorKind::ConnectionReset.into()),
        number => Ok(format!("{key} found on attempt {number}")),
    }
}
