//! The quota and pushback headers of a series of responses, which NUL bytes separate.
#![no_main]

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::task::{Context, Poll};
use std::time::Duration;

use http::{HeaderMap, Request, Response};
use nresilience::http::Resilience;
use nresilience::tower::HttpLayer;
use nresilience::{Classify, Policy, VerdictKind};
use nresilience_fuzz::{headers, paused};
use tokio::time::{Instant, advance};
use tower_layer::Layer;
use tower_service::Service;

const NAMES: &[&str] = &[
    "retry-after",
    "retry-after-ms",
    "date",
    "ratelimit",
    "ratelimit-policy",
    "ratelimit-limit",
    "ratelimit-remaining",
    "ratelimit-reset",
    "x-ratelimit-limit",
    "x-ratelimit-remaining",
    "x-ratelimit-reset",
    "x-ratelimit-reset-after",
    "x-ratelimit-limit-tokens",
    "x-ratelimit-remaining-tokens",
    "x-ratelimit-reset-tokens",
    "anthropic-ratelimit-requests-limit",
    "anthropic-ratelimit-requests-remaining",
    "anthropic-ratelimit-requests-reset",
    "x-should-retry",
    "stripe-should-retry",
    "age",
    "x-ratelimit-bucket",
];
const STATUSES: [u16; 8] = [200, 429, 503, 403, 404, 500, 504, 529];
const HOUR: Duration = Duration::from_secs(3600);

static ONCE: Policy = Policy::builder().attempts(1).build();

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let [reserve, responses @ ..] = bytes else {
        return;
    };
    let reserve = f64::from(reserve % 10) / 10.0;
    let layer = HttpLayer::new(Resilience::new().policy(&ONCE).quota_reserve(reserve));
    paused(async {
        for response in responses.split(|&byte| byte == 0).take(12) {
            if let [status, lines @ ..] = response {
                let server = Server(STATUSES[usize::from(status % 8)], headers(NAMES, lines));
                check_verdict(&server);
                check_quota(&layer, server, status / 8 % 4).await;
            }
        }
    });
});

fn check_verdict(server: &Server) {
    let Server(status, headers) = server;
    let verdict = server.response().verdict();
    assert!(!verdict.is_self_imposed(), "a peer spoke for this process");
    assert_ne!(verdict.retry_after(), Some(Duration::ZERO));
    assert!(*status != 200 || verdict.kind() == VerdictKind::Ok);
    if !matches!(
        verdict.kind(),
        VerdictKind::Transient | VerdictKind::Throttled
    ) {
        return assert_eq!(verdict.retry_after(), None);
    }
    let plain = |text: &&str| text.len() < 9 && !text.starts_with('+');
    let seconds = (headers.get("retry-after"))
        .and_then(|value| value.to_str().ok().filter(plain)?.parse().ok());
    if let (Some(seconds @ 1..), None) = (seconds, headers.get("retry-after-ms")) {
        assert_eq!(verdict.retry_after(), Some(Duration::from_secs(seconds)));
    }
}

/// Whatever came before, a request goes out at once or after the one wait that it is told.
async fn check_quota(layer: &HttpLayer, server: Server, route: u8) {
    let mut client = layer.layer(server);
    let request = || {
        Request::get(format!("http://host.invalid/{route}"))
            .body(String::new())
            .unwrap()
    };
    let start = Instant::now();
    let Err(refusal) = client.call(request()).await else {
        return;
    };
    assert!(start.elapsed() < Duration::from_secs(1));
    let wait = refusal.retry_after().expect("a refusal names its wait");
    assert!(wait <= HOUR, "{wait:?}");
    advance(wait).await;
    assert!(client.call(request()).await.is_ok(), "held past {wait:?}");
}

#[derive(Clone)]
struct Server(u16, HeaderMap);

impl Server {
    fn response(&self) -> Response<String> {
        let mut response = Response::new(String::new());
        *response.status_mut() = self.0.try_into().unwrap();
        *response.headers_mut() = self.1.clone();
        response
    }
}

impl<R> Service<R> for Server {
    type Response = Response<String>;
    type Error = Infallible;
    type Future = Ready<Result<Response<String>, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: R) -> Self::Future {
        ready(Ok(self.response()))
    }
}
