//! When a handler's caller is told not to retry.

use std::convert::Infallible;
use std::future::{pending, ready};
use std::io;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use nresilience::server::AmbientLayer;
use nresilience::{
    Attempt, BreakerState, Classify, Criticality, Deadline, Failure, Policy, Safeguard, Verdict,
    inherit, resilient,
};
use nresilience_tests::{exact, opens_after, secs};
use tokio::time::sleep;
use tonic::{Code, Status};
use tower::{Layer, ServiceExt, service_fn};

use crate::ms;

const PUSHBACK: &str = "grpc-retry-pushback-ms";

async fn reset() -> io::Result<()> {
    Err(io::ErrorKind::ConnectionReset.into())
}

/// It fails at 0, 100 and 300 ms.
async fn spend_retries() {
    _ = exact().build().run(reset).await;
}

async fn write() {
    let policy = exact().repeatable(false).build();
    policy.run(|| ready(io::Result::Ok(()))).await.unwrap();
}

fn response(status: u16, headers: &[(&str, &str)]) -> Response<()> {
    let add = |builder: http::response::Builder, &(name, value)| builder.header(name, value);
    let builder = headers.iter().fold(Response::builder(), add);
    builder.status(status).body(()).unwrap()
}

/// The response of `handler`, to a caller that waits for 10 s.
async fn serve<B>(
    handler: impl Future<Output = Response<B>>,
) -> Response<nresilience::server::AdviceBody<B>> {
    let mut handler = Some(handler);
    let service = service_fn(|_| {
        let handler = handler.take().unwrap();
        async { Ok::<_, Infallible>(handler.await) }
    });
    let request = Request::get("/").header("x-deadline-ms", 10_000).body(());
    let layer = AmbientLayer::default().send_retry_advice().reserve(ms(20));
    layer
        .layer(service)
        .oneshot(request.unwrap())
        .await
        .unwrap()
}

/// The headers with which `response` leaves, after `work`.
async fn sent(work: impl Future, response: Response<()>) -> HeaderMap {
    let handler = async {
        work.await;
        response
    };
    serve(handler).await.into_parts().0.headers
}

async fn forbids(work: impl Future) -> bool {
    let headers = sent(work, response(500, &[])).await;
    headers
        .get("x-should-retry")
        .is_some_and(|it| it == "false")
}

#[tokio::test(start_paused = true)]
async fn spent_retries_and_unrepeatable_work_forbid_a_retry() {
    assert!(forbids(spend_retries()).await);
    assert!(forbids(write()).await);
    assert!(!forbids(async {}).await);

    let second_time_lucky = || async {
        match Attempt::current().unwrap().number() {
            1 => reset().await,
            _ => Ok(()),
        }
    };
    assert!(!forbids(exact().build().run(second_time_lucky).into_future()).await);
    assert!(!forbids(exact().attempts(1).build().run(reset).into_future()).await);
    let missing = || ready(io::Result::<()>::Err(io::ErrorKind::NotFound.into()));
    assert!(!forbids(exact().build().run(missing).into_future()).await);
}

#[tokio::test(start_paused = true)]
async fn only_failures_are_marked() {
    let mut marked = Vec::new();
    for status in 100..600 {
        if (sent(write(), response(status, &[])).await).contains_key("x-should-retry") {
            marked.push(status);
        }
    }
    let expected = [408, 421, 425, 429].into_iter().chain(500..600);
    assert_eq!(marked, Vec::from_iter(expected));
}

#[tokio::test(start_paused = true)]
async fn the_handlers_own_advice_holds_and_its_pushback_does_not_invite_a_retry() {
    let headers = sent(write(), response(503, &[("x-should-retry", "true")])).await;
    assert_eq!(Vec::from_iter(headers.get_all("x-should-retry")), ["true"]);

    let headers = sent(spend_retries(), response(503, &[("retry-after", "7")])).await;
    assert_eq!(headers["x-should-retry"], "false");
    assert_eq!(headers["retry-after"], "7");
}

#[tokio::test(start_paused = true)]
async fn a_throttle_after_a_write_proves_nothing() {
    for status in [403, 429, 529] {
        let throttle = || response(status, &[("retry-after", "1")]);
        assert!(serve(ready(throttle())).await.verdict().proves_unsent());

        let after_a_write = || async {
            write().await;
            throttle()
        };
        let verdict = serve(after_a_write()).await.verdict();
        assert_eq!(verdict, Verdict::PERMANENT);
        assert!(!verdict.proves_unsent());
    }
}

#[tokio::test(start_paused = true)]
async fn calls_count_however_they_are_combined() {
    assert!(forbids(async { tokio::join!(spend_retries(), sleep(secs(1))) }).await);
    assert!(forbids(async { tokio::spawn(inherit(write())).await }).await);
    assert!(!forbids(async { tokio::spawn(write()).await }).await);

    // A call has retried once it is past 100 ms, whether it is then dropped or still running.
    for (wait, has_retried) in [(ms(50), false), (ms(150), true)] {
        let dropped = async { tokio::time::timeout(wait, spend_retries()).await };
        assert_eq!(forbids(dropped).await, has_retried);
        let left_running = async {
            tokio::spawn(inherit(spend_retries()));
            sleep(wait).await;
        };
        assert_eq!(forbids(left_running).await, has_retried);
    }

    let policy = exact().repeatable(false).build();
    let slow_write = policy.run(pending::<io::Result<()>>);
    assert!(forbids(async { tokio::time::timeout(ms(1), slow_write).await }).await);
}

#[tokio::test(start_paused = true)]
async fn requests_that_share_a_task_do_not_share_their_advice() {
    let both = tokio::join!(forbids(spend_retries()), forbids(sleep(secs(1))));
    assert_eq!(both, (true, false));
}

#[tokio::test(start_paused = true)]
async fn a_fallback_that_succeeds_leaves_the_caller_its_retries() {
    #[resilient(fallback = |failure: Failure<io::Error>| match cached {
        true => Ok(()),
        false => Err(failure.flatten()),
    })]
    async fn lookup(cached: bool) -> io::Result<()> {
        reset().await
    }
    assert!(!forbids(lookup(true)).await);
    assert!(forbids(lookup(false)).await);
}

#[tokio::test(start_paused = true)]
async fn a_breaker_forbids_a_retry_only_in_the_call_that_reached_the_dependency() {
    let policy = exact().breaker(opens_after(1)).build();
    assert!(forbids(policy.run(reset).into_future()).await);
    assert_eq!(policy.status().breaker(), Some(BreakerState::Open));
    assert!(!forbids(policy.run(reset).into_future()).await);
}

#[tokio::test(start_paused = true)]
async fn the_advice_of_a_dependency_is_passed_on_even_by_a_call_of_one_attempt() {
    let policy = exact().attempts(1).build();
    for (status, passed_on) in [(500, true), (429, true), (400, false), (200, false)] {
        let answer = || {
            ready(io::Result::Ok(response(
                status,
                &[("x-should-retry", "false")],
            )))
        };
        let call = policy.run(answer).classify_ok().into_future();
        assert_eq!(forbids(call).await, passed_on, "{status}");
    }
    for (code, passed_on) in [
        (Code::Unavailable, true),
        (Code::ResourceExhausted, true),
        (Code::Internal, true),
        (Code::NotFound, false),
    ] {
        let mut status = Status::new(code, "");
        (status.metadata_mut()).insert(PUSHBACK, "-1".parse().unwrap());
        let call = policy.run(|| ready(Err::<(), _>(status.clone())));
        assert_eq!(forbids(call.into_future()).await, passed_on, "{code}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_enclosing_call_obeys_the_advice_that_a_nested_one_got() {
    let (outer, inner) = (exact().build(), exact().build());
    let answer = || {
        ready(io::Result::Ok(response(
            503,
            &[("x-should-retry", "false")],
        )))
    };
    let body = || async {
        _ = inner.run(answer).classify_ok().await;
        reset().await
    };
    let failure = outer.run(body).await.unwrap_err();
    assert_eq!(failure.attempt_count(), 1);
    assert_eq!(failure.safeguard(), Some(Safeguard::NestedRetries));
}

#[tokio::test(start_paused = true)]
async fn a_first_attempt_that_the_callers_deadline_cuts_is_left_to_the_caller_to_retry() {
    let hang = |policy: Policy| async move { policy.run(pending::<io::Result<()>>).await };
    let follows = || exact().ambient_deadline(true);
    assert!(!forbids(hang(follows().build())).await);
    let spawned = async { tokio::spawn(inherit(hang(follows().build()))).await };
    assert!(!forbids(spawned).await);

    assert!(forbids(hang(follows().attempt_timeout(secs(6)).build())).await);
    // This deadline is the handler's own, and denies the retry as it would inside an attempt.
    assert!(
        forbids(async {
            Deadline::after(secs(1))
                .scope(hang(follows().build()))
                .await
        })
        .await
    );
}

#[tokio::test(start_paused = true)]
async fn a_timeout_that_forbids_a_retry_counts_only_if_the_caller_was_not_in_a_hurry() {
    let http = || io::Result::Ok(response(504, &[("x-should-retry", "false")]));
    let grpc = || {
        let mut status = Status::deadline_exceeded("");
        (status.metadata_mut()).insert(PUSHBACK, "-1".parse().unwrap());
        Err::<(), _>(status)
    };
    async fn late<T>(result: T) -> T {
        sleep(ms(1980)).await;
        result
    }
    for (patience, state) in [
        (secs(2), BreakerState::Closed),
        (secs(20), BreakerState::Open),
    ] {
        let policy = || (exact().ambient_deadline(true).breaker(opens_after(1))).build();
        let (first, second) = (policy(), policy());
        let call = first.run(|| late(http())).classify_ok();
        _ = Deadline::after(patience).scope(call).await;
        assert_eq!(first.status().breaker(), Some(state));
        _ = (Deadline::after(patience).scope(second.run(|| late(grpc())))).await;
        assert_eq!(second.status().breaker(), Some(state));
    }
}

#[tokio::test(start_paused = true)]
async fn the_handler_is_no_attempt_to_the_code_inside_it() {
    let work = async {
        assert!(Attempt::current().is_none());
        assert_eq!(Criticality::current(), Criticality::Critical);
        assert_eq!(Deadline::current().unwrap().time_left(), ms(9980));
        // Neither a write nor spent retries hold back a later call.
        for _ in 0..2 {
            write().await;
            let failure = exact().build().run(reset).await.unwrap_err();
            assert_eq!((failure.attempt_count(), failure.safeguard()), (3, None));
        }
        // The caller would start again from the beginning.
        Attempt::progress();
    };
    assert!(forbids(work).await);
}

#[tokio::test(start_paused = true)]
async fn a_grpc_failure_in_the_headers_gets_a_negative_pushback() {
    let pushback = async |work: bool, headers: &[(&str, &str)]| {
        let work = async {
            if work {
                write().await
            }
        };
        let headers = sent(work, response(200, headers)).await;
        (headers.get(PUSHBACK)).map(|it| it.to_str().unwrap().to_owned())
    };
    let mut marked = Vec::new();
    for code in 0..=16 {
        if let Some(value) = pushback(true, &[("grpc-status", &code.to_string())]).await {
            assert_eq!(value, "-1");
            marked.push(Code::from_i32(code));
        }
    }
    use Code::*;
    let failures = [
        Cancelled,
        Unknown,
        DeadlineExceeded,
        ResourceExhausted,
        Aborted,
        Internal,
        Unavailable,
    ];
    assert_eq!(marked, failures);

    let (down, later) = (("grpc-status", "14"), (PUSHBACK, "250"));
    assert_eq!(pushback(false, &[down, later]).await.unwrap(), "250");
    assert_eq!(pushback(true, &[down, later]).await.unwrap(), "-1");
    let (yes, no) = (("x-should-retry", "true"), ("x-should-retry", "false"));
    assert_eq!(pushback(true, &[down, later, yes]).await.unwrap(), "250");
    assert_eq!(pushback(false, &[down, no]).await.unwrap(), "-1");
    assert_eq!(pushback(true, &[down, (PUSHBACK, "-1"), yes]).await, None);
}

#[tokio::test(start_paused = true)]
async fn spent_retries_are_named_only_if_they_are_the_only_reason() {
    const SPENT: (&str, &str) = ("x-retries-spent", "true");
    async fn names(work: impl Future, status: u16, headers: &[(&str, &str)]) -> bool {
        (sent(work, response(status, headers)).await).contains_key(SPENT.0)
    }
    let told = |headers: &'static [(&str, &str)]| async move {
        let answer = || ready(io::Result::Ok(response(503, headers)));
        _ = exact().build().run(answer).classify_ok().await;
    };
    const NO: (&str, &str) = ("x-should-retry", "false");
    let grpc = ("grpc-status", "14");
    for (status, kind, mark) in [(503, ("a", "b"), NO), (200, grpc, (PUSHBACK, "-1"))] {
        assert!(names(spend_retries(), status, &[kind]).await);
        assert!(
            !names(
                async { tokio::join!(spend_retries(), write()) },
                status,
                &[kind]
            )
            .await
        );
        // What another server has told a call of the handler's.
        assert!(names(told(&[NO, SPENT]), status, &[kind]).await);
        assert!(!names(told(&[NO]), status, &[kind]).await);
        // A mark that the handler's response has already.
        assert!(!names(spend_retries(), status, &[kind, mark]).await);
        assert!(names(spend_retries(), status, &[kind, mark, SPENT]).await);
        assert!(!names(write(), status, &[kind, mark, SPENT]).await);
    }
}

/// Whether a gRPC stream of `messages` that then fails gets a negative pushback.
async fn trailers_forbid(messages: impl Stream<Item = ()>) -> bool {
    let trailers = response(200, &[("grpc-status", "14")])
        .into_parts()
        .0
        .headers;
    let messages = messages.map(|()| Frame::data(Bytes::from_static(&[0; 5])));
    let frames = messages.chain(stream::iter([Frame::trailers(trailers)]));
    let head = response(200, &[("content-type", "application/grpc")]);
    let body = StreamBody::new(frames.map(Ok::<_, Infallible>));
    let response = serve(ready(head.map(|()| body))).await;
    let received = response.into_body().collect().await.unwrap();
    (received.trailers().unwrap().get(PUSHBACK)).is_some_and(|it| it == "-1")
}

#[tokio::test(start_paused = true)]
async fn a_message_puts_spent_retries_behind_a_stream_but_not_a_write() {
    fn silent(work: impl Future<Output = ()>) -> impl Stream<Item = ()> {
        stream::once(work).filter(|()| ready(false))
    }
    let message = || stream::once(sleep(Duration::from_secs(1)));
    assert!(!trailers_forbid(message()).await);
    assert!(trailers_forbid(message().chain(silent(spend_retries()))).await);
    assert!(trailers_forbid(silent(spend_retries()).chain(silent(sleep(secs(1))))).await);
    assert!(!trailers_forbid(silent(spend_retries()).chain(message())).await);
    assert!(trailers_forbid(silent(write()).chain(message())).await);
}
