//! Requests whose attempts overlap, or must stay single.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use http::{Request, Response, StatusCode};
use http_body_util::Empty;
use nresilience::http::Resilience;
use nresilience::tower::HttpLayer;
use nresilience::{Hedge, Policy};
use nresilience_tests::ms;
use tower::{Layer, ServiceExt, service_fn};

type Body = Empty<bytes::Bytes>;

#[tokio::test(start_paused = true)]
async fn a_conflict_with_its_own_hedge_is_not_the_answer() {
    let arrived = Arc::new(AtomicU32::new(0));
    // After twenty quick ones, a request is overtaken by its hedge.
    let server = service_fn(move |_| {
        let (latency, status) = match arrived.fetch_add(1, Ordering::Relaxed) {
            ..20 => (1, StatusCode::OK),
            20 => (30, StatusCode::CONFLICT),
            _ => (100, StatusCode::CREATED),
        };
        async move {
            tokio::time::sleep(ms(latency)).await;
            Response::builder()
                .status(status)
                .body(Body::new())
                .map_err(io::Error::other)
        }
    });
    let policy = Policy::http().hedge(Hedge::new()).build();
    let client = HttpLayer::new(Resilience::new().policy(policy)).layer(server);
    let mut statuses = Vec::new();
    for _ in 0..21 {
        let request = Request::post("http://shop/orders").header("idempotency-key", "7");
        let response = client
            .clone()
            .oneshot(request.body(Body::new()).unwrap())
            .await;
        statuses.push(response.unwrap().status());
    }
    assert_eq!(statuses[19..], [StatusCode::OK, StatusCode::CREATED]);
}

#[cfg(all(feature = "operate", feature = "testing"))]
#[tokio::test(start_paused = true)]
async fn a_configuration_does_not_overrule_one_attempt() {
    use nresilience::http::RequestOptions;
    use nresilience::{Limiter, config, health};

    static SHOP: Policy = Policy::http().name("single-shot").build();
    static SLOT: Limiter = Limiter::concurrency(1);
    nresilience::testing::Sandbox::start();
    health::register(&SHOP);
    config::apply_toml("[policy.single-shot]\nattempts = 5").unwrap();
    let _held = SLOT.acquire().await.unwrap();
    let server = service_fn(|_| async { io::Result::Ok(Response::new(Body::new())) });
    let client = HttpLayer::new(Resilience::new().policy(&SHOP).limit(&SLOT)).layer(server);
    for (options, attempts) in [
        (RequestOptions::new(), 5),
        (RequestOptions::new().one_attempt(), 1),
    ] {
        let request = Request::get("http://shop/stock").extension(options);
        let refusal = client
            .clone()
            .oneshot(request.body(Body::new()).unwrap())
            .await;
        assert_eq!(refusal.err().unwrap().attempt_count(), attempts);
    }
}
