//! The two tower layers: one over hyper's client, one over a service of your own.
//!
//! `cargo run -p nresilience-examples --features tower --example tower`

use std::io;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU32, Ordering};

use axum::Router;
use axum::http::{Request, StatusCode};
use http_body_util::BodyExt;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use nresilience::http::{Resilience, ResponseExt};
use nresilience::tower::{HttpLayer, PolicyLayer};
use nresilience::{Limiter, Policy};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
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

    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    tokio::spawn(serve_cache(listener));

    let cache = ServiceBuilder::new()
        .layer(PolicyLayer::new(&CACHE))
        .service_fn(move |key| look_up(address, key));
    println!("cache: 7 holds {}", cache.oneshot(7).await?);
    Ok(())
}

async fn look_up(cache: SocketAddr, key: u32) -> io::Result<u32> {
    let mut socket = TcpStream::connect(cache).await?;
    socket.write_u32(key).await?;
    socket.read_u32().await
}

/// Fails once.
async fn stock() -> Result<&'static str, StatusCode> {
    static REQUESTS: AtomicU32 = AtomicU32::new(0);
    match REQUESTS.fetch_add(1, Ordering::Relaxed) {
        0 => Err(StatusCode::SERVICE_UNAVAILABLE),
        _ => Ok("12 bolts"),
    }
}

/// Drops its first connection, and answers the second.
async fn serve_cache(listener: TcpListener) -> io::Result<()> {
    drop(listener.accept().await?);
    println!("the cache dropped a connection");
    let (mut socket, _) = listener.accept().await?;
    let key = socket.read_u32().await?;
    socket.write_u32(key * key).await
}
