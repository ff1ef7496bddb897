//! Faults reach the attempts of the integrations too.

use std::io;
use std::sync::atomic::{AtomicU32, Ordering};

use http::{Method, Request, Response};
use http_body_util::Empty;
use nresilience::http::Resilience;
use nresilience::testing::{Faults, Sandbox};
use nresilience::tower::{HttpLayer, PolicyLayer};
use nresilience::{Policy, Verdict};
use tower::{Layer, ServiceExt, service_fn};

const DOWN: Faults = Faults::new().fail(1.0, Verdict::TRANSIENT);

#[tokio::test(start_paused = true)]
async fn the_policy_layer_takes_faults() {
    Sandbox::start().inject("default", DOWN);
    let layer = PolicyLayer::new(Policy::builder().build());
    let service = layer.layer(service_fn(|()| async { io::Result::Ok(()) }));
    assert_eq!(service.oneshot(()).await.unwrap_err().attempt_count(), 3);
}

#[tokio::test(start_paused = true)]
async fn an_http_client_takes_faults_and_still_repeats_no_post() {
    static SENT: AtomicU32 = AtomicU32::new(0);
    type Body = Empty<bytes::Bytes>;
    Sandbox::start().inject("http", DOWN);
    let server = service_fn(|_| async {
        SENT.fetch_add(1, Ordering::Relaxed);
        io::Result::Ok(Response::new(Body::new()))
    });
    let client = HttpLayer::new(Resilience::new()).layer(server);
    for (method, attempts) in [(Method::GET, 3), (Method::POST, 1)] {
        let request = Request::builder().method(method).uri("/stock");
        let call = client.clone().oneshot(request.body(Body::new()).unwrap());
        assert_eq!(call.await.err().unwrap().attempt_count(), attempts);
    }
    assert_eq!(SENT.load(Ordering::Relaxed), 0);
}
