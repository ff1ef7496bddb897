//! What the middleware costs on loopback, beside a bare reqwest client and reqwest-retry.
//!
//! ```text
//! cargo bench -p nresilience-benches --features http --bench middleware [-- ROUNDS]
//! cargo bench -p nresilience-benches --features http --bench middleware -- instructions
//! ```
//!
//! The first measures throughput. The second counts instructions, and needs valgrind.

mod instructions;
mod throughput;

use std::io;

use axum::Router;
use axum::body::Body;
use axum::routing::get;
use futures_util::stream;
use nresilience::http::Resilience;
use nresilience::reqwest::{client_with, report_redirects};
use reqwest::redirect;
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware};
use reqwest_retry::RetryTransientMiddleware;
use reqwest_retry::policies::ExponentialBackoff;
use tokio::runtime::Builder;

const BODY: &str = r#"{"item":"bolts","count":12}"#;

const EMPTY_CHAIN: &str = "empty chain";
const OURS: &str = "nresilience";
const PEER: &str = "reqwest-retry";

#[derive(Clone)]
struct Case {
    posts: bool,
    url: String,
}

#[derive(Clone)]
enum Client {
    Bare(reqwest::Client),
    Wrapped(ClientWithMiddleware),
}

impl Client {
    async fn fetch(&self, Case { posts, url }: &Case) {
        let response = match (self, posts) {
            (Self::Bare(client), false) => client.get(url).send().await.unwrap(),
            (Self::Bare(client), true) => client.post(url).body(BODY).send().await.unwrap(),
            (Self::Wrapped(client), false) => client.get(url).send().await.unwrap(),
            (Self::Wrapped(client), true) => client.post(url).body(BODY).send().await.unwrap(),
        };
        assert_eq!(response.bytes().await.unwrap(), BODY);
    }
}

/// All use one connection pool, so ours is put together as `build_client` does it.
fn clients() -> [(&'static str, Client); 5] {
    let redirects = report_redirects(redirect::Policy::default());
    let bare = reqwest::Client::builder()
        .no_proxy()
        .redirect(redirects)
        .build()
        .unwrap();
    let ours = client_with(bare.clone(), Resilience::new().redirects_are_reported());
    let backoff = ExponentialBackoff::builder().build_with_max_retries(2);
    let peer =
        ClientBuilder::new(bare.clone()).with(RetryTransientMiddleware::new_with_policy(backoff));
    [
        ("bare reqwest", Client::Bare(bare.clone())),
        ("bare reqwest, again", Client::Bare(bare.clone())),
        (EMPTY_CHAIN, Client::Wrapped(bare.into())),
        (OURS, Client::Wrapped(ours)),
        (PEER, Client::Wrapped(peer.build())),
    ]
}

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    match arguments.first().map(String::as_str) {
        Some(instructions::COUNTED) => instructions::send(&arguments[1..]),
        Some("instructions") => instructions::compare(&serve()),
        _ => {
            let given = arguments.iter().find_map(|argument| argument.parse().ok());
            let rounds = given.unwrap_or(if cfg!(debug_assertions) { 2 } else { 300 });
            throughput::compare(&serve(), rounds);
        }
    }
}

/// Starts the server on a thread of its own, and gives its URL.
fn serve() -> String {
    let quota = [
        ("x-ratelimit-limit", "1000000"),
        ("x-ratelimit-remaining", "999999"),
        ("x-ratelimit-reset", "60"),
    ];
    let chunked = || async { Body::from_stream(stream::iter([io::Result::Ok(BODY)])) };
    let app = Router::new()
        .route("/plain", get(BODY).post(|body: String| async { body }))
        .route("/chunked", get(chunked))
        .route("/quota", get((quota, BODY)));
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let listener = runtime
        .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
        .unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || runtime.block_on(axum::serve(listener, app).into_future()));
    url
}
