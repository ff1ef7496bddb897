//! A limiter in front of a server.

use std::convert::Infallible;
use std::future::{pending, ready};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use axum::{Router, routing::get};
use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use http::{Request, Response};
use nresilience::server::{AmbientLayer, LimitLayer};
use nresilience::{Classify, Limiter, Verdict};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};
use tonic::Code;
use tonic::transport::{Server, server::TcpIncoming};
use tower::{Layer, ServiceBuilder, ServiceExt, service_fn};

use crate::ms;
use crate::servers::{Running, check, handler, http_client};

async fn after(millis: u64, status: u16) -> Result<Response<String>, Infallible> {
    sleep(ms(millis)).await;
    Ok(Response::builder()
        .status(status)
        .body(String::new())
        .unwrap())
}

#[tokio::test]
async fn fifty_connections_get_five_at_once() {
    static FIVE: Limiter = Limiter::concurrency(5);
    static ENTERED: AtomicU32 = AtomicU32::new(0);
    static EXIT: Semaphore = Semaphore::const_new(0);
    let work = || async {
        ENTERED.fetch_add(1, SeqCst);
        EXIT.acquire().await.unwrap().forget();
        "done"
    };
    // axum applies a layer to each route by itself.
    let app = Router::new()
        .route("/0", get(work))
        .route("/1", get(work))
        .layer(LimitLayer::new(&FIVE));
    let server = Running::axum(app).await;
    let client = http_client();
    let mut responses: FuturesUnordered<_> = (0..50)
        .map(|n| client.get(format!("{}/{}", server.url(), n % 2)).send())
        .collect();

    for _ in 0..45 {
        let response = timeout(ms(30_000), responses.next())
            .await
            .unwrap()
            .unwrap()
            .unwrap();
        assert_eq!(response.status(), 503);
        assert!(response.content_length().is_some());
        assert_eq!(response.headers()["retry-after"], "1");
        assert_eq!(
            response.json::<serde_json::Value>().await.unwrap()["status"],
            503
        );
    }
    assert_eq!((ENTERED.load(SeqCst), FIVE.in_use()), (5, 5));
    EXIT.add_permits(5);
    while let Some(response) = responses.next().await {
        assert_eq!(response.unwrap().text().await.unwrap(), "done");
    }
    assert_eq!((ENTERED.load(SeqCst), FIVE.in_use()), (5, 0));
}

#[tokio::test(start_paused = true)]
async fn with_a_queue_fifty_requests_are_served_five_at_a_time() {
    let layer = LimitLayer::new(Limiter::concurrency(5).queue(45));
    let service = layer.layer(service_fn(|_| after(100, 200)));
    let began = Instant::now();
    let mut ends = join_all((0..50).map(|_| async {
        assert_eq!(
            service
                .clone()
                .oneshot(Request::new(()))
                .await
                .unwrap()
                .status(),
            200
        );
        began.elapsed()
    }))
    .await;
    ends.sort();
    assert_eq!(
        ends,
        (0..50).map(|n| ms((n / 5 + 1) * 100)).collect::<Vec<_>>()
    );
}

#[tokio::test(start_paused = true)]
async fn a_refused_request_never_reaches_call_and_is_told_when_to_return() {
    static CALLS: AtomicU32 = AtomicU32::new(0);
    let service =
        LimitLayer::new(Arc::new(Limiter::per_second(5).burst(1))).layer(service_fn(|_| {
            CALLS.fetch_add(1, SeqCst);
            after(0, 200)
        }));
    service.clone().oneshot(Request::new(())).await.unwrap();
    let refused = service.oneshot(Request::new(())).await.unwrap();
    assert_eq!((refused.status().as_u16(), CALLS.load(SeqCst)), (503, 1));
    assert_eq!(refused.headers()["retry-after"], "1");
}

#[tokio::test(start_paused = true)]
async fn a_request_leaves_the_queue_at_its_deadline() {
    static ONE: Limiter = Limiter::concurrency(1).queue(1);
    let _held = ONE.acquire().await.unwrap();
    let service = ServiceBuilder::new()
        .layer(AmbientLayer::new())
        .layer(LimitLayer::new(&ONE))
        .service_fn(|_| after(0, 200));
    let began = Instant::now();
    let request = Request::get("/")
        .header("x-deadline-ms", 250)
        .body(())
        .unwrap();
    assert_eq!(service.oneshot(request).await.unwrap().status(), 503);
    assert_eq!((began.elapsed(), ONE.queued()), (ms(250), 0));
}

#[tokio::test(start_paused = true)]
async fn the_permit_comes_back_after_an_error_or_a_dropped_request() {
    static ONE: Limiter = Limiter::concurrency(1);
    type Outcome = Result<Response<String>, &'static str>;
    let failing = LimitLayer::new(&ONE).layer(service_fn(|_| ready::<Outcome>(Err("its own"))));
    assert_eq!(
        failing.oneshot(Request::new(())).await.unwrap_err(),
        "its own"
    );
    assert_eq!(ONE.in_use(), 0);

    let hanging = LimitLayer::new(&ONE).layer(service_fn(|_| pending::<Outcome>()));
    let mut request = Box::pin(hanging.oneshot(Request::new(())));
    timeout(ms(10), &mut request).await.unwrap_err();
    assert_eq!(ONE.in_use(), 1);
    drop(request);
    assert_eq!(ONE.in_use(), 0);
}

#[tokio::test(start_paused = true)]
async fn the_instance_that_was_made_ready_is_called() {
    let service = ServiceBuilder::new()
        .layer(LimitLayer::new(Arc::new(Limiter::concurrency(5))))
        .concurrency_limit(1)
        .service_fn(|_| after(10, 200));
    let began = Instant::now();
    for response in join_all((0..3).map(|_| service.clone().oneshot(Request::new(())))).await {
        assert_eq!(response.unwrap().status(), 200);
    }
    assert_eq!(began.elapsed(), ms(30));
}

#[tokio::test(start_paused = true)]
async fn an_adaptive_limit_learns_only_from_successes() {
    for (status, limit) in [(200, 21), (404, 20), (500, 20)] {
        let limiter = Arc::new(Limiter::adaptive());
        let service =
            LimitLayer::new(limiter.clone()).layer(service_fn(move |_| after(10, status)));
        join_all((0..20).map(|_| service.clone().oneshot(Request::new(())))).await;
        assert_eq!(limiter.limit(), limit, "{status}");
    }
}

#[tokio::test]
async fn a_grpc_client_is_refused_in_grpc() {
    let hour = ms(3_600_000);
    let limited =
        LimitLayer::new(Arc::new(Limiter::per_window(1, hour))).layer(handler(|| ready(Ok(()))));
    let router = Server::builder().add_service(AmbientLayer::new().layer(limited));
    let server =
        Running::start(|listener| router.serve_with_incoming(TcpIncoming::from(listener))).await;
    let client = server.client();
    check(&client).await.unwrap();
    let status = check(&client).await.unwrap_err();
    assert_eq!(status.code(), Code::ResourceExhausted);
    let pushback = status.verdict().retry_after().unwrap();
    assert!(pushback > hour / 2, "{pushback:?}");
    assert_eq!(status.verdict(), Verdict::throttled().after(pushback));
}

#[tokio::test]
async fn the_layer_also_fits_a_whole_tonic_server() {
    static ONE: Limiter = Limiter::concurrency(1);
    let router = Server::builder()
        .layer(LimitLayer::new(&ONE))
        .add_service(handler(|| ready(Ok(()))));
    let server =
        Running::start(|listener| router.serve_with_incoming(TcpIncoming::from(listener))).await;
    let held = ONE.acquire().await.unwrap();
    assert_eq!(
        check(&server.client()).await.unwrap_err().verdict(),
        Verdict::throttled().after(ms(1000))
    );
    drop(held);
    check(&server.client()).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn the_permit_is_held_until_a_streaming_body_ends_fails_or_is_dropped() {
    use http_body_util::BodyExt;

    static ONE: Limiter = Limiter::concurrency(1);
    let serve = async |chunks: Vec<Result<&'static str, &'static str>>| {
        let handler = service_fn(move |_| {
            let body = axum::body::Body::from_stream(futures_util::stream::iter(chunks.clone()));
            ready(Ok::<_, Infallible>(Response::new(body)))
        });
        let service = LimitLayer::new(&ONE).layer(handler);
        service.oneshot(Request::new(())).await.unwrap().into_body()
    };
    for chunks in [vec![Ok("a")], vec![Ok("a"), Err("cut")]] {
        let mut body = serve(chunks).await;
        body.frame().await.unwrap().unwrap();
        assert_eq!(ONE.in_use(), 1);
        assert!(!matches!(body.frame().await, Some(Ok(_))));
        assert_eq!(ONE.in_use(), 0);
    }
    let unread = serve(vec![Ok("a")]).await;
    assert_eq!(ONE.in_use(), 1);
    drop(unread);
    assert_eq!(ONE.in_use(), 0);
}

#[tokio::test(start_paused = true)]
async fn only_a_large_body_in_memory_holds_the_permit_while_it_is_unread() {
    static ONE: Limiter = Limiter::concurrency(1);
    for (length, held) in [(0, 0), (64 << 10, 0), ((64 << 10) + 1, 1)] {
        let handler =
            service_fn(move |_| ready(Ok::<_, Infallible>(Response::new("x".repeat(length)))));
        let service = LimitLayer::new(&ONE).layer(handler);
        let _unread = service.oneshot(Request::new(())).await.unwrap();
        assert_eq!(ONE.in_use(), held);
    }
}

#[tokio::test(start_paused = true)]
async fn a_service_may_answer_with_any_type_of_body() {
    static ONE: Limiter = Limiter::concurrency(1);
    async fn serve<B: Clone + Send + 'static>(body: B) -> nresilience::server::LimitBody<B> {
        let handler = service_fn(move |_| ready(Ok::<_, Infallible>(Response::new(body.clone()))));
        let response = LimitLayer::new(&ONE)
            .layer(handler)
            .oneshot(Request::new(()));
        response.await.unwrap().into_body()
    }
    let _nothing = serve(()).await;
    assert_eq!(ONE.in_use(), 0);

    let no_body = serve(7_u8).await;
    assert_eq!(ONE.in_use(), 1);
    drop(no_body);
    assert_eq!(ONE.in_use(), 0);

    let unusual = serve(Box::new(String::from("small"))).await;
    assert_eq!(hyper::body::Body::size_hint(&unusual).exact(), Some(5));
    assert_eq!(ONE.in_use(), 0);
}
