//! Bodies that cannot be replayed, are cut, or stall.

use std::convert::Infallible;
use std::io;
use std::task::Poll;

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

/// The middleware takes what has already come of a body, to spare it the watch for a stall.
#[tokio::test(start_paused = true)]
async fn a_body_of_known_length_reads_the_same_however_much_came_with_its_head() {
    struct KnownLength(Vec<Option<io::Result<&'static str>>>);

    impl hyper::body::Body for KnownLength {
        type Data = Bytes;
        type Error = io::Error;

        /// `None` stands for a pause, and the end for silence.
        fn poll_frame(
            mut self: std::pin::Pin<&mut Self>,
            cx: &mut std::task::Context<'_>,
        ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
            match self.0.pop() {
                Some(Some(Ok(""))) => return Poll::Ready(None),
                Some(Some(data)) => {
                    return Poll::Ready(Some(data.map(|data| Frame::data(data.into()))));
                }
                Some(None) => cx.waker().wake_by_ref(),
                None => {}
            }
            Poll::Pending
        }

        fn size_hint(&self) -> hyper::body::SizeHint {
            hyper::body::SizeHint::with_exact(4)
        }
    }

    for (script, expected) in [
        ("abcd end", Ok("abcd")),
        ("pause abcd end", Ok("abcd")),
        ("ab pause cd end", Ok("abcd")),
        ("ab", Err(true)),
        ("reset", Err(false)),
        ("ab reset", Err(false)),
    ] {
        let client = in_memory(Resilience::new(), move |_| async move {
            let steps = script.rsplit(' ').map(|step| match step {
                "pause" => None,
                "end" => Some(Ok("")),
                "reset" => Some(Err(io::ErrorKind::ConnectionReset.into())),
                data => Some(Ok(data)),
            });
            response(203, &[("etag", "7")])
                .map(|_| reqwest::Body::wrap(KnownLength(steps.collect())))
        });
        let response = client.get("http://api.test/").send().await.unwrap();
        assert_eq!(
            (response.status().as_u16(), &response.headers()["etag"]),
            (203, &7.into())
        );
        let read = response.text().await.map_err(|error| {
            assert_eq!(error.verdict(), Verdict::TRANSIENT, "{script}");
            error.is_timeout()
        });
        assert_eq!(read, expected.map(String::from), "{script}");
    }
}

#[tokio::test]
async fn the_connection_of_a_short_response_is_used_again() {
    use axum::serve::ListenerExt;

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (connected, connections) = std::sync::mpsc::channel();
    let listener = listener.tap_io(move |_| connected.send(()).unwrap());
    let app = axum::Router::new().fallback("12 bolts");
    let server = tokio::spawn(axum::serve(listener, app).into_future());
    let client = client(Resilience::new());
    for _ in 0..20 {
        let response = client.get(&url).send().await.unwrap();
        assert_eq!(response.text().await.unwrap(), "12 bolts");
    }
    server.abort();
    // A request can race with the return of a connection to the pool.
    assert!(connections.try_iter().count() <= 2);
}
