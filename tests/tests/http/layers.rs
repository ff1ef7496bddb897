//! The tower layers and the contract of `Service`.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::task::{Context, Poll};
use std::{future, io};

use futures_util::future::join_all;
use http::{Request, Response};
use hyper_util::client::legacy::{self, Client};
use hyper_util::rt::TokioExecutor;
use nresilience::http::Resilience;
use nresilience::server::LimitLayer;
use nresilience::tower::{HttpLayer, PolicyLayer};
use nresilience::{BreakerState, Classify, ErrorKind, Limiter, Policy, StopReason, Verdict};
use tokio::time::{Instant, sleep};
use tower::limit::ConcurrencyLimit;
use tower::{BoxError, Layer, Service, ServiceBuilder, ServiceExt, service_fn};

use crate::support::*;

fn request() -> Request<String> {
    get("http://api.test/").body(String::new()).unwrap()
}

/// A service that takes 10 ms to fail, and counts its calls.
fn failing<R>(
    calls: &Arc<AtomicU32>,
) -> impl Service<R, Response = Response<String>, Error = io::Error, Future: Send> + Clone + use<R>
{
    let calls = calls.clone();
    service_fn(move |_: R| {
        calls.fetch_add(1, Ordering::Relaxed);
        async {
            sleep(ms(10)).await;
            Err(io::ErrorKind::ConnectionReset.into())
        }
    })
}

/// `ConcurrencyLimit` panics if it is called without having been made ready.
#[tokio::test(start_paused = true)]
async fn each_attempt_makes_a_concurrency_limit_ready() {
    let (calls, began) = (Arc::default(), Instant::now());
    let policy = || Policy::builder().no_backoff().no_budget();
    let http = HttpLayer::new(under(policy())).layer(ConcurrencyLimit::new(failing(&calls), 2));
    let any = PolicyLayer::new(policy().build()).layer(ConcurrencyLimit::new(failing(&calls), 2));
    for failure in join_all((0..4).map(|_| http.clone().oneshot(request()))).await {
        assert_eq!(failure.unwrap_err().attempt_count(), 3);
    }
    for failure in join_all((0..4).map(|_| any.clone().oneshot("key"))).await {
        assert_eq!(failure.unwrap_err().attempt_count(), 3);
    }
    assert_eq!(
        (calls.load(Ordering::Relaxed), began.elapsed()),
        (24, ms(120))
    );
}

/// Never ready, or broken.
#[derive(Clone)]
struct Unready(Option<io::ErrorKind>);

impl<R> Service<R> for Unready {
    type Response = Response<String>;
    type Error = io::Error;
    type Future = future::Pending<io::Result<Response<String>>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0
            .map_or(Poll::Pending, |kind| Poll::Ready(Err(kind.into())))
    }

    fn call(&mut self, _: R) -> Self::Future {
        panic!("it was never ready")
    }
}

#[tokio::test(start_paused = true)]
async fn an_open_breaker_rejects_over_a_service_that_is_never_ready() {
    let (policy, began) = (Arc::new(Policy::http().build()), Instant::now());
    policy.isolate().unwrap();
    let http = HttpLayer::new(Resilience::new().policy(policy.clone())).layer(Unready(None));
    let failure = http.oneshot(request()).await.unwrap_err();
    assert_eq!(failure.reason(), StopReason::DependencyUnavailable);
    let failure = PolicyLayer::new(policy)
        .layer(Unready(None))
        .oneshot(())
        .await
        .unwrap_err();
    assert_eq!(failure.reason(), StopReason::DependencyUnavailable);
    assert_eq!(began.elapsed(), ms(200), "two rejection pauses");
}

#[tokio::test(start_paused = true)]
async fn waiting_for_readiness_ends_in_a_refusal() {
    let breaker = nresilience::Breaker::new().consecutive_failures(1);
    let (policy, began) = (Arc::new(quick().breaker(breaker).build()), Instant::now());
    let service = PolicyLayer::new(policy.clone()).layer(Unready(None));
    let failure = service.oneshot(()).await.unwrap_err();
    assert_eq!(failure.library_error().unwrap().kind(), ErrorKind::Refused);
    assert_eq!((failure.may_have_run(), began.elapsed()), (false, secs(30)));
    assert_eq!(policy.status().breaker(), Some(BreakerState::Closed));
}

#[tokio::test(start_paused = true)]
async fn an_error_from_readiness_comes_back_and_lets_a_post_retry() {
    let broken = Unready(Some(io::ErrorKind::ConnectionReset));
    let post = Request::post("http://api.test/")
        .body(String::new())
        .unwrap();
    let failure = HttpLayer::new(under(quick()))
        .layer(broken)
        .oneshot(post)
        .await
        .unwrap_err();
    assert_eq!(
        (failure.attempt_count(), failure.may_have_run()),
        (3, false)
    );
    let error = failure
        .into_error()
        .unwrap()
        .into_inner()
        .downcast::<io::Error>();
    assert_eq!(error.unwrap().kind(), io::ErrorKind::ConnectionReset);
}

#[tokio::test(start_paused = true)]
async fn services_made_from_one_layer_share_its_limit() {
    let calls = Arc::default();
    let limiter = || Limiter::concurrency(5).queue(45);
    let http = HttpLayer::new(under(quick().attempts(1).no_breaker()).limit(limiter()));
    let any = PolicyLayer::new(Policy::builder().attempts(1).build()).limit(limiter());
    let began = Instant::now();
    join_all((0..50).map(|_| http.clone().layer(failing(&calls)).oneshot(request()))).await;
    assert_eq!(began.elapsed(), ms(100));
    join_all((0..50).map(|_| any.clone().layer(failing(&calls)).oneshot(()))).await;
    assert_eq!(
        (calls.load(Ordering::Relaxed), began.elapsed()),
        (100, ms(200))
    );
}

#[test]
#[should_panic = "give it to `Resilience::limit`"]
fn a_limit_outside_the_retry_is_refused() {
    let _ = ServiceBuilder::new()
        .layer(LimitLayer::new(Arc::new(Limiter::per_second(1))))
        .concurrency_limit(1)
        .layer(HttpLayer::default())
        .service(Unready(None));
}

#[tokio::test(start_paused = true)]
async fn a_boxed_error_goes_by_what_it_holds() {
    for (kind, attempts) in [(io::ErrorKind::TimedOut, 3), (io::ErrorKind::NotFound, 1)] {
        let inner =
            service_fn(
                move |()| async move { Err::<(), BoxError>(Box::new(io::Error::from(kind))) },
            );
        let service = PolicyLayer::new(quick().build()).layer(inner);
        assert_eq!(
            service.oneshot(()).await.unwrap_err().attempt_count(),
            attempts
        );
    }
}

#[tokio::test]
async fn hypers_errors_go_by_their_cause() {
    let (closed, dropping) = (Closed::port(), Server::replying([Reply::hang_up()]).await);
    let https = closed.url.replace("http", "https");
    for (method, url, verdict, attempts) in [
        ("POST", &*closed.url, Verdict::TRANSIENT, 3),
        ("POST", &dropping.url, Verdict::TRANSIENT, 1),
        ("GET", &dropping.url, Verdict::TRANSIENT, 3),
        ("GET", "/no-host", Verdict::PERMANENT, 1),
        ("GET", &https, Verdict::PERMANENT, 1),
    ] {
        let hyper = Client::builder(TokioExecutor::new()).build_http();
        let request = get(url).method(method).body(String::new()).unwrap();
        let service = HttpLayer::new(under(quick())).layer(hyper);
        let failure = service.oneshot(request).await.unwrap_err();
        assert_eq!(
            (failure.verdict(), failure.attempt_count()),
            (verdict, attempts),
            "{url}"
        );
        assert!(
            failure
                .into_error()
                .unwrap()
                .into_inner()
                .is::<legacy::Error>()
        );
    }
}

#[tokio::test]
async fn a_post_through_hyper_is_retried_when_its_host_does_not_resolve() {
    let resolver = service_fn(|_| {
        future::ready(Err::<std::vec::IntoIter<_>, _>(io::Error::other(
            "no such host",
        )))
    });
    let connector = legacy::connect::HttpConnector::new_with_resolver(resolver);
    let hyper = Client::builder(TokioExecutor::new()).build(connector);
    let post = Request::post("http://api.test/")
        .body(String::new())
        .unwrap();
    let failure = HttpLayer::new(under(quick()))
        .layer(hyper)
        .oneshot(post)
        .await
        .unwrap_err();
    assert_eq!(
        (failure.attempt_count(), failure.may_have_run()),
        (3, false)
    );
}
