//! The HTTP clients, against a server on loopback.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::Router;
use http::{Method, Request, Response, StatusCode};
use nresilience::http::Resilience;
use nresilience::tower::HttpLayer;
use nresilience::{Limiter, PolicyBuilder};
use reqwest_middleware::ClientWithMiddleware;
use tokio::net::TcpListener;
use tower::{ServiceBuilder, ServiceExt};
use tracing::instrument::WithSubscriber;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::layer::SubscriberExt;

use crate::spanned;
use crate::trace::{ALL, traced};

const WIRE: &[&str] = &[
    "http.request.resend_count",
    "http.response.status_code",
    "error.type",
];

/// A server that answers with these statuses in turn.
async fn serve(statuses: &'static [u16]) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, seen) = (
        listener.local_addr().unwrap(),
        Arc::new(AtomicUsize::new(0)),
    );
    let answer = move || {
        let status = statuses[seen.fetch_add(1, Ordering::Relaxed)];
        async move { StatusCode::from_u16(status).unwrap() }
    };
    tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
    address
}

fn resilience(policy: PolicyBuilder) -> Resilience {
    Resilience::new().policy(policy.no_backoff().build())
}

fn client(resilience: Resilience) -> ClientWithMiddleware {
    let plain = reqwest::Client::builder().no_proxy().build().unwrap();
    nresilience::reqwest::client_with(plain, resilience)
}

#[tokio::test]
async fn each_request_on_the_wire_is_a_client_span() {
    let (address, client) = (
        serve(&[502, 200]).await,
        client(resilience(spanned("shop"))),
    );
    let url = format!("http://me:hunter2@{address}/private?token=t0ps3cret");
    // The connection stays in the pool, and holds no span open.
    let trace = traced(async { client.get(url).send().await.unwrap() }).await;
    let server = format!(
        r#"server.address="127.0.0.1" server.port={}"#,
        address.port()
    );
    let attempt = |number| {
        format!(
            r#"  GET (Client) nresilience.policy="shop" nresilience.attempt={number} {server} http.request.method="GET""#
        )
    };
    assert_eq!(
        trace.tree(ALL),
        [
            format!(
                r#"shop nresilience.policy="shop" {server} nresilience.outcome="succeeded" nresilience.attempts=2"#
            ),
            attempt(1)
                + r#" nresilience.outcome="transient" http.response.status_code=502 error.type="502" ERROR()"#,
            attempt(2)
                + r#" nresilience.outcome="ok" http.request.resend_count=1 http.response.status_code=200"#,
        ]
    );
}

#[tokio::test]
async fn a_client_error_fails_only_the_attempt_and_an_unknown_method_is_not_named() {
    let (address, client) = (serve(&[404]).await, client(resilience(spanned("shop"))));
    let request = client.request(
        Method::from_bytes(b"PURGE").unwrap(),
        format!("http://{address}"),
    );
    assert_eq!(
        traced(request.send())
            .await
            .tree(&["http.request.method", "error.type"]),
        ["shop", "  HTTP (Client) _OTHER 404 ERROR"]
    );
}

#[tokio::test]
async fn a_transport_error_has_no_status_and_shows_no_path() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!(
        "http://{}/private?token=t0ps3cret",
        listener.local_addr().unwrap()
    );
    tokio::spawn(async move {
        loop {
            drop(listener.accept().await);
        }
    });
    let client = client(resilience(spanned("shop").attempts(2)));
    let trace = traced(client.get(url).send()).await;
    assert_eq!(
        trace.tree(WIRE),
        [
            "shop attempts_exhausted ERROR",
            "  GET (Client) transient ERROR",
            "  GET (Client) 1 transient ERROR"
        ]
    );
    let exported = format!("{:?}", trace.0);
    assert!(!exported.contains("private") && !exported.contains("t0ps3cret"));
}

#[tokio::test(start_paused = true)]
async fn an_attempt_that_was_refused_is_not_counted_as_sent() {
    static RATE: Limiter = Limiter::per_second(1).burst(1);
    let service = ServiceBuilder::new()
        .layer(HttpLayer::new(resilience(spanned("shop")).limit(&RATE)))
        .service_fn(|_| async {
            // Where a layer that propagates the trace would be.
            tracing::info_span!("inner layer");
            std::io::Result::Ok(Response::new(String::new()))
        });
    drop(RATE.acquire().await.unwrap());
    let request = Request::get("http://[::1]/").body(String::new()).unwrap();
    let trace = traced(service.oneshot(request)).await;
    assert_eq!(
        trace.tree(WIRE),
        [
            "shop",
            "  GET (Client) refused ERROR",
            "  GET (Client) 200",
            "    inner layer"
        ]
    );
    assert_eq!(
        trace.tree(&["server.address", "server.port"])[0],
        "shop ::1 80"
    );
}

#[tokio::test]
async fn a_client_without_spans_writes_nothing_to_those_around_it() {
    let (address, outer) = (serve(&[502, 200]).await, spanned("outer").build());
    let client = client(resilience(nresilience::Policy::http()));
    let get = || client.get(format!("http://{address}")).send();
    assert_eq!(
        traced(outer.run(get)).await.tree(WIRE),
        ["outer", "  outer attempt"]
    );
}

#[tokio::test]
async fn nor_does_a_client_whose_spans_no_subscriber_wants() {
    let (address, outer) = (serve(&[502, 200]).await, spanned("outer").build());
    let client = client(resilience(spanned("shop")));
    let get = || {
        let sending = client.get(format!("http://{address}")).send();
        sending.with_subscriber(tracing_subscriber::registry().with(LevelFilter::WARN))
    };
    assert_eq!(
        traced(outer.run(get)).await.tree(WIRE),
        ["outer", "  outer attempt"]
    );
}
