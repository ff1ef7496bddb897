//! `GrpcLayer` on the paused clock, over a server in this task.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use http::HeaderMap;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use nresilience::tonic::{AmbientInterceptor, GrpcLayer, ResilientChannel};
use nresilience::{
    Backoff, BreakerState, Deadline, Error, ErrorKind, Hedge, Limiter, Policy, resilient,
};
use tokio::time::{Instant, sleep};
use tonic::body::Body;
use tonic::service::interceptor::InterceptedService;
use tonic::{Code, Request, Status};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;
use tower::ServiceExt;
use tower::limit::ConcurrencyLimit;
use tower::util::BoxCloneSyncService;

use crate::ms;

type Server = BoxCloneSyncService<http::Request<Body>, http::Response<Body>, Status>;

const HOUR: u64 = 3_600_000;

/// What a server does with one request. Each has its delay in milliseconds.
#[derive(Clone, Copy)]
enum Reply {
    Answer(u64),
    Fail(u64),
    /// Sends headers at once, and the failure in trailers.
    FailInTrailers(u64),
    Http(u16),
}

use Reply::*;

/// When each request arrived, and its head.
#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<(Duration, http::request::Parts)>>>);

impl Log {
    fn times(&self) -> Vec<u128> {
        let all = self.0.lock().unwrap();
        all.iter().map(|(time, _)| time.as_millis()).collect()
    }

    fn timeouts(&self) -> Vec<String> {
        let all = self.0.lock().unwrap();
        let sent = all.iter().filter_map(|it| it.1.headers.get("grpc-timeout"));
        sent.map(|value| value.to_str().unwrap().into()).collect()
    }
}

fn trailers(code: Code) -> Result<Frame<Bytes>, Status> {
    let mut fields = HeaderMap::new();
    Status::new(code, "").add_header(&mut fields)?;
    Ok(Frame::trailers(fields))
}

/// Gives `replies` in order, and then the last again.
fn server(replies: &'static [Reply]) -> (Server, Log) {
    let (log, start) = (Log::default(), Instant::now());
    let shared = log.clone();
    let service = tower::service_fn(move |request: http::Request<Body>| {
        let log = shared.clone();
        async move {
            let (head, body) = request.into_parts();
            body.collect().await?;
            let reply = replies[log.times().len().min(replies.len() - 1)];
            log.0.lock().unwrap().push((start.elapsed(), head));
            let frames = match reply {
                Answer(delay) => {
                    sleep(ms(delay)).await;
                    let message = Frame::data(Bytes::from_static(&[0; 5]));
                    stream::iter([Ok(message), trailers(Code::Ok)]).boxed()
                }
                Fail(delay) => {
                    sleep(ms(delay)).await;
                    return Ok(Status::unavailable("").into_http());
                }
                FailInTrailers(delay) => {
                    (stream::once(sleep(ms(delay))).map(|()| trailers(Code::Unavailable))).boxed()
                }
                Http(status) => {
                    let response = http::Response::builder().status(status);
                    return Ok(response.body(Body::empty()).unwrap());
                }
            };
            Ok(http::Response::new(Body::new(StreamBody::new(frames))))
        }
    });
    (BoxCloneSyncService::new(service), log)
}

fn request(timeout: Option<u64>) -> Request<HealthCheckRequest> {
    let mut request = Request::new(HealthCheckRequest::default());
    timeout.inspect(|timeout| request.set_timeout(ms(*timeout)));
    request
}

async fn check(channel: ResilientChannel<Server>, timeout: Option<u64>) -> Result<(), Status> {
    HealthClient::new(channel)
        .check(request(timeout))
        .await
        .map(drop)
}

/// The code of one call, when it ended, and its requests.
async fn run(
    layer: &GrpcLayer,
    replies: &'static [Reply],
    timeout: Option<u64>,
) -> (Code, u128, Log) {
    let ((server, log), start) = (server(replies), Instant::now());
    let result = check(layer.wrap(server), timeout).await;
    let code = result.map_or_else(|status| status.code(), |()| Code::Ok);
    (code, start.elapsed().as_millis(), log)
}

/// Repeats any method, 100 ms after it has failed.
fn layer(policy: nresilience::PolicyBuilder) -> GrpcLayer {
    let policy = policy.backoff(Backoff::new().custom(|_, _| ms(100)));
    GrpcLayer::new().policy(policy.build()).repeatable(["*"])
}

#[tokio::test(start_paused = true)]
async fn each_retry_is_sent_what_is_left_of_the_requests_own_timeout() {
    let replies = &[Fail(200), Fail(200), Answer(HOUR)];
    let (code, end, log) = run(&layer(Policy::http()), replies, Some(1000)).await;
    assert_eq!((code, end), (Code::Cancelled, 1000));
    assert_eq!(log.timeouts(), ["1000000u", "700000u", "400000u"]);
}

#[tokio::test(start_paused = true)]
async fn a_requests_own_timeout_replaces_the_presets_here_and_around() {
    #[resilient]
    async fn outer(channel: ResilientChannel<Server>) -> Result<(), Status> {
        check(channel, Some(90_000)).await
    }
    let (server, log) = server(&[Answer(80_000)]);
    outer(layer(Policy::http()).unary(["*"]).wrap(server))
        .await
        .unwrap();
    assert_eq!(log.times(), [0]);
}

#[tokio::test(start_paused = true)]
async fn a_preset_bounds_only_a_method_that_is_known_to_be_unary() {
    let (code, end, log) = run(&layer(Policy::http()), &[Fail(HOUR), Answer(HOUR)], None).await;
    assert_eq!((code, end), (Code::Ok, u128::from(2 * HOUR + 100)));
    assert!(log.timeouts().is_empty());

    let write = GrpcLayer::new().unary(["*"]);
    let (code, end, log) = run(&write, &[Answer(HOUR)], None).await;
    assert_eq!((code, end), (Code::DeadlineExceeded, 30_000));
    assert_eq!(log.timeouts(), ["30000000u"]);

    let read = write.repeatable(["*"]);
    let (code, end, log) = run(&read, &[Answer(HOUR), Answer(5)], None).await;
    assert_eq!(
        (code, end, log.times()),
        (Code::Ok, 10_005, vec![0, 10_000])
    );
    assert_eq!(run(&read, &[Answer(25_000)], None).await.1, 25_000);
}

#[tokio::test(start_paused = true)]
async fn a_written_bound_holds_for_any_method_but_a_streaming_one() {
    let deadline = layer(Policy::http().deadline(ms(2000)));
    let (code, end, _) = run(&deadline, &[Answer(HOUR)], None).await;
    assert_eq!((code, end), (Code::DeadlineExceeded, 2000));
    let streaming = deadline.streaming(["grpc.health.v1.Health/Check"]);
    assert_eq!(run(&streaming, &[Answer(HOUR)], None).await.0, Code::Ok);

    let timeout = layer(Policy::http().attempt_timeout(ms(500)));
    let (code, end, _) = run(&timeout, &[Answer(HOUR), Answer(0)], None).await;
    assert_eq!((code, end), (Code::Ok, 600));
    let log = run(&timeout.unary(["*"]), &[Answer(0)], None).await.2;
    assert_eq!(log.timeouts(), ["500000u"]);
}

#[tokio::test(start_paused = true)]
async fn headers_wait_10_ms_for_a_status_unless_the_method_is_unary() {
    let (soon, late) = (
        &[FailInTrailers(9), Answer(0)],
        &[FailInTrailers(11), Answer(0)],
    );
    let layer = layer(Policy::http());
    assert_eq!(run(&layer, soon, None).await.0, Code::Ok);
    assert_eq!(run(&layer, late, None).await.0, Code::Unavailable);
    assert_eq!(run(&layer.unary(["*"]), late, None).await.0, Code::Ok);
}

#[tokio::test(start_paused = true)]
async fn a_proxys_503_is_transient_and_no_proof() {
    let (read, write) = (layer(Policy::http()), GrpcLayer::new());
    assert_eq!(run(&read, &[Http(503), Answer(0)], None).await.0, Code::Ok);
    assert_eq!(
        run(&read, &[Http(404), Answer(0)], None).await.0,
        Code::Unimplemented
    );
    assert_eq!(
        run(&write, &[Http(503), Answer(0)], None).await.0,
        Code::Unavailable
    );
}

#[tokio::test(start_paused = true)]
async fn only_a_marked_method_is_hedged() {
    const REPLIES: [Reply; 22] = {
        let mut replies = [Answer(5); 22];
        replies[20] = Answer(1000);
        replies
    };
    for (names, expected) in [(None, ms(1000)), (Some("*"), ms(15))] {
        let policy = Policy::http().hedge(Hedge::new()).build();
        let layer = GrpcLayer::new().policy(policy).repeatable(names);
        let channel = layer.wrap(server(&REPLIES).0);
        for _ in 0..20 {
            check(channel.clone(), None).await.unwrap();
        }
        let start = Instant::now();
        check(channel, None).await.unwrap();
        assert_eq!(start.elapsed(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn each_attempt_takes_a_permit_and_a_refusal_is_found_in_its_status() {
    let (server, log) = server(&[Fail(200), Answer(200)]);
    let channel = layer(Policy::http())
        .limit(Limiter::concurrency(1).queue(8))
        .wrap(server.clone());
    let results = join_all([(); 2].map(|()| check(channel.clone(), None))).await;
    assert!(results.iter().all(Result::is_ok));
    assert_eq!(log.times(), [0, 200, 400]);

    let channel = layer(Policy::http().attempts(1))
        .limit(Limiter::concurrency(1))
        .wrap(server);
    let mut results = join_all([(); 2].map(|()| check(channel.clone(), None))).await;
    let refusal = results.remove(1).unwrap_err();
    assert_eq!(refusal.code(), Code::ResourceExhausted);
    assert_eq!(Error::find(&refusal).unwrap().kind(), ErrorKind::Refused);
}

#[tokio::test(start_paused = true)]
async fn calls_wait_for_a_busy_channel_as_long_as_they_would_without_the_layer() {
    let (server, log) = server(&[Answer(1000)]);
    let client = HealthClient::new(GrpcLayer::new().wrap(ConcurrencyLimit::new(server, 1)));
    let calls = (0..300).map(|_| async { client.clone().check(request(None)).await });
    assert!(join_all(calls).await.iter().all(Result::is_ok));
    assert_eq!(log.times().len(), 300);
}

#[tokio::test(start_paused = true)]
async fn a_task_that_has_used_up_its_turn_still_gets_its_retry() {
    let (server, _) = server(&[Fail(0), Answer(0)]);
    while tokio::task::coop::has_budget_remaining() {
        tokio::task::coop::consume_budget().await;
    }
    check(layer(Policy::http()).wrap(server), None)
        .await
        .unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_retry_has_the_extensions_and_a_cancelled_request_is_not_sent_again() {
    let (server, log) = server(&[Fail(0)]);
    let mut client = HealthClient::new(layer(Policy::http()).wrap(server));
    let mut request = request(None);
    request.extensions_mut().insert(7_u8);
    let handle = request.cancellation_handle();
    let cancel = async {
        sleep(ms(150)).await;
        handle.cancel();
    };
    let (result, ()) = tokio::join!(client.check(request), cancel);
    assert_eq!(
        (result.unwrap_err().code(), log.times()),
        (Code::Cancelled, vec![0, 100])
    );
    assert_eq!(log.0.lock().unwrap()[1].1.extensions.get(), Some(&7_u8));
}

#[tokio::test(start_paused = true)]
async fn an_impatient_caller_is_passed_on_and_does_not_open_the_breaker() {
    let (server, log) = server(&[Fail(20), Answer(HOUR)]);
    let channel = layer(Policy::http()).wrap(server);
    let mut client = HealthClient::with_interceptor(channel.clone(), AmbientInterceptor::new());
    for _ in 0..40 {
        let call = Deadline::after(ms(200)).scope(client.check(request(None)));
        assert_eq!(call.await.unwrap_err().code(), Code::Cancelled);
    }
    assert_eq!(log.timeouts()[..3], ["200000u", "80000000n", "200000u"]);
    let status = channel.policy().status_of("grpc.health.v1.Health").unwrap();
    assert_eq!(status.breaker(), Some(BreakerState::Closed));
    assert_eq!(
        log.0.lock().unwrap()[1].1.headers["x-criticality"],
        "Critical"
    );
}

#[tokio::test(start_paused = true)]
async fn an_interceptor_inside_the_layer_sends_no_bound_of_a_preset() {
    let (server, log) = server(&[Answer(0)]);
    let inner =
        InterceptedService::new(server.map_err(io::Error::other), AmbientInterceptor::new());
    let mut client = HealthClient::new(layer(Policy::http()).wrap(inner));
    client.check(request(None)).await.unwrap();
    assert_eq!((log.times().len(), log.timeouts().len()), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_name_that_is_nearly_a_methods_is_logged_once_and_marks_nothing() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let logger = tracing_subscriber::fmt().with_writer(Mutex::new(file.reopen().unwrap()));
    let _default = tracing::subscriber::set_default(logger.finish());
    let layer = GrpcLayer::new().repeatable(["Health/check"]);
    for _ in 0..2 {
        assert_eq!(run(&layer, &[Fail(0)], None).await.2.times(), [0]);
    }
    let said = r#""Health/check", which does not match "grpc.health.v1.Health/Check""#;
    assert_eq!(
        std::fs::read_to_string(file).unwrap().matches(said).count(),
        1
    );
}

#[tokio::test(start_paused = true)]
async fn a_timeout_layer_inside_is_transient_and_no_proof() {
    for (layer, times) in [
        (layer(Policy::http()), vec![0, 600]),
        (GrpcLayer::new(), vec![0]),
    ] {
        let (server, log) = server(&[Answer(HOUR), Answer(0)]);
        let stack = tower::ServiceBuilder::new().layer(layer).timeout(ms(500));
        let mut client = HealthClient::new(stack.service(server));
        let result = client.check(request(None)).await;
        assert_eq!((result.is_ok(), log.times()), (times.len() == 2, times));
    }
}
