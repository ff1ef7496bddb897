//! Bodies that cannot be replayed, are cut, or stall.

use std::convert::Infallible;
use std::io;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Body as _, Frame};
use nresilience::http::{Resilience, ResponseExt};
use nresilience::tower::HttpLayer;
use nresilience::{Classify, Limiter, Verdict};
use reqwest::multipart::Form;
use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceExt, service_fn};

use crate::support::*;

pub(crate) fn stream(text: &'static str) -> reqwest::Body {
    reqwest::Body::wrap_stream(stream::iter([io::Result::Ok(text)]))
}

#[tokio::test]
async fn a_stream_or_a_multipart_form_is_sent_once_and_its_answer_comes_back() {
    for status in [503, 429] {
        let server = Server::replying([Reply::status(status)]).await;
        let put = || client(under(quick())).put(&server.url);
        let form = Form::new().text("item", "bolts");
        for request in [put().body(stream("bolts")), put().multipart(form)] {
            assert_eq!(request.send().await.unwrap().status(), status);
        }
        assert_eq!(server.count(), 2);
        assert!(
            server
                .seen()
                .iter()
                .all(|seen| seen.body().contains("bolts"))
        );
    }
}

#[tokio::test]
async fn a_stream_outlasts_a_local_refusal() {
    static ONE: Limiter = Limiter::concurrency(1);
    let held = std::sync::Mutex::new(Some(ONE.acquire().await.unwrap()));
    let policy = quick()
        .build()
        .with_listener(move |_| drop(held.lock().unwrap().take()));
    let client = client(Resilience::new().policy(policy).limit(&ONE));
    let server = Server::replying([Reply::status(201)]).await;
    let response = client
        .post(&server.url)
        .body(stream("bolts"))
        .send()
        .await
        .unwrap();
    assert_eq!(response.attempt_count(), 2);
    assert_eq!(server.seen()[0].body(), "bolts");
}

#[tokio::test]
async fn a_cut_body_is_retried_only_if_it_is_buffered() {
    for (buffer, retried) in [(None, false), (Some(5), false), (Some(100), true)] {
        let server = Server::replying([Reply::cut_body(), Reply::with(200, &[], "whole")]).await;
        let resilience = buffer
            .into_iter()
            .fold(under(quick()), Resilience::buffer_body);
        let response = client(resilience).get(&server.url).send().await.unwrap();
        assert_eq!(
            response.content_length(),
            Some(if retried { 5 } else { 100 })
        );
        let expected = if retried {
            Ok("whole".into())
        } else {
            Err(Verdict::TRANSIENT)
        };
        assert_eq!(
            response.text().await.map_err(|error| error.verdict()),
            expected
        );
    }
}

#[tokio::test]
async fn a_post_whose_buffered_body_is_cut_is_sent_once() {
    let server = Server::replying([Reply::cut_body()]).await;
    let client = client(under(quick()).buffer_body(100));
    let error = client.post(&server.url).send().await.unwrap_err();
    assert_eq!((error.verdict(), server.count()), (Verdict::TRANSIENT, 1));
}

#[tokio::test]
async fn a_body_that_stalls_is_a_timeout_to_reqwest() {
    let server = Server::replying([Reply::stalled_body()]).await;
    let response = client(under(quick()))
        .get(&server.url)
        .send()
        .await
        .unwrap();
    tokio::time::pause();
    let error = response.bytes().await.unwrap_err();
    assert!(error.is_timeout(), "{error:?}");
    assert_eq!(error.verdict(), Verdict::TRANSIENT);
}

/// A response whose body sends "x" after each of these pauses, and then trailers.
async fn trickle(
    resilience: Resilience,
    pauses: &'static [u64],
) -> Result<Response<impl hyper::body::Body<Data = Bytes, Error: Classify + ToString>>, String> {
    let server = service_fn(move |_| async move {
        let data = stream::iter(pauses).then(|&pause| async move {
            sleep(secs(pause)).await;
            Frame::data(Bytes::from("x"))
        });
        let trailers = HeaderMap::from_iter([(http::header::ETAG, 7.into())]);
        let frames = data.chain(stream::iter([Frame::trailers(trailers)]));
        let body = StreamBody::new(frames.map(Ok::<_, Infallible>).boxed());
        io::Result::Ok(Response::new(body))
    });
    let call = HttpLayer::new(resilience)
        .layer(server)
        .oneshot(Request::new(String::new()));
    call.await.map_err(|failure| failure.to_string())
}

#[tokio::test(start_paused = true)]
async fn a_body_may_be_slow_but_not_stall() {
    let began = Instant::now();
    let idle = under(quick().idle_timeout(secs(10)));
    let response = trickle(idle, &[9, 9, 9, 9, 11]).await.unwrap();
    let error = response.collect().await.err().unwrap();
    assert_eq!(began.elapsed(), secs(46));
    assert_eq!(error.verdict(), Verdict::TRANSIENT);
    assert!(error.to_string().contains("stalled for 10s"));

    let response = trickle(Resilience::new(), &[86_400]).await.unwrap();
    assert_eq!(response.collect().await.ok().unwrap().to_bytes(), "x");
}

#[tokio::test(start_paused = true)]
async fn a_buffer_of_any_size_keeps_the_body_and_its_trailers() {
    for (most, read_ahead) in [(0, 1), (2, 3), (4, 4), (usize::MAX, 4)] {
        let began = Instant::now();
        let response = trickle(Resilience::new().buffer_body(most), &[1; 4])
            .await
            .unwrap();
        assert_eq!(began.elapsed(), secs(read_ahead));
        assert_eq!(response.body().size_hint().lower(), read_ahead);
        let body = response.collect().await.ok().unwrap();
        assert_eq!(body.trailers().unwrap()["etag"], "7");
        assert_eq!(body.to_bytes(), "xxxx");
    }
}

#[tokio::test(start_paused = true)]
async fn a_buffered_body_that_stalls_is_a_timeout_of_its_attempt() {
    let failure = trickle(
        under(quick().attempts(2).attempt_timeout(secs(10))).buffer_body(9),
        &[1, 60],
    )
    .await;
    let failure = failure.err().unwrap();
    assert!(
        failure.contains("timed out after 10s") && failure.contains("2 attempts"),
        "{failure}"
    );
}

#[tokio::test]
async fn the_layer_replays_a_body_in_memory_and_sends_a_stream_once() {
    use axum::body::Body;
    use hyper_util::client::legacy::Client;

    let large = "x".repeat(2 << 20);
    let stream = Body::from_stream(stream::iter(["a", "b"].map(io::Result::Ok)));
    for (body, expected) in [
        (Body::empty(), vec![""; 3]),
        (Body::from("ab"), vec!["ab"; 3]),
        (
            Body::new(Full::new(Bytes::from(large.clone()))),
            vec![&*large; 3],
        ),
        (stream, vec!["ab"]),
    ] {
        let server = Server::replying([Reply::status(503)]).await;
        let hyper = Client::builder(hyper_util::rt::TokioExecutor::new()).build_http();
        let service = HttpLayer::new(under(quick())).layer(hyper);
        let request = Request::put(&server.url).body(body).unwrap();
        assert_eq!(service.oneshot(request).await.unwrap().status(), 503);
        let bodies: Vec<_> = server.seen().into_iter().map(Request::into_body).collect();
        assert!(bodies == expected, "{} bodies", bodies.len());
    }
}
