//! How long a request holds the permits of the client's limiters.

use std::convert::Infallible;
use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::future::join_all;
use http_body_util::BodyExt;
use nresilience::Limiter;
use nresilience::http::{Resilience, ResponseExt};
use nresilience::reqwest::ClientWithMiddleware;
use nresilience::tower::HttpLayer;
use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceExt};

use crate::support::*;

const URL: &str = "http://api.test/";

fn streaming(limiter: &Arc<Limiter>, chunks: &'static [(u64, usize)]) -> ClientWithMiddleware {
    let resilience = Resilience::new().limit(limiter.clone());
    in_memory(resilience, move |_| {
        ready(http::Response::new(paced(chunks)))
    })
}

#[tokio::test(start_paused = true)]
async fn a_permit_is_held_until_the_body_ends_or_is_dropped() {
    let limiter = Arc::new(Limiter::concurrency(1));
    let client = streaming(&limiter, &[(1, 100), (1, 100), (1, 100)]);
    let mut response = client.get(URL).send().await.unwrap();
    sleep(secs(60)).await;
    let mut read = 0;
    while let Some(chunk) = response.chunk().await.unwrap() {
        read += chunk.len();
        assert_eq!(limiter.in_use(), 1);
    }
    assert_eq!((read, limiter.in_use()), (300 << 10, 0));

    let response = client.get(URL).send().await.unwrap();
    assert_eq!(limiter.in_use(), 1);
    drop(response);
    assert_eq!(limiter.in_use(), 0);
}

#[tokio::test(start_paused = true)]
async fn the_layer_holds_its_permit_likewise() {
    let limiter = Arc::new(Limiter::concurrency(1));
    let server = tower::service_fn(|_| {
        ready(Ok::<_, Infallible>(http::Response::new(paced([
            (5, 1),
            (5, 1),
        ]))))
    });
    let client = HttpLayer::new(Resilience::new().limit(limiter.clone())).layer(server);
    let began = Instant::now();
    let response = client
        .oneshot(get(URL).body(String::new()).unwrap())
        .await
        .unwrap();
    assert_eq!((began.elapsed(), limiter.in_use()), (ms(10), 1));

    let mut body = response.into_body();
    body.frame().await.unwrap().unwrap();
    assert_eq!(limiter.in_use(), 1);
    body.frame().await.unwrap().unwrap();
    assert!(body.frame().await.is_none());
    assert_eq!((began.elapsed(), limiter.in_use()), (secs(10), 0));
}

#[tokio::test(start_paused = true)]
async fn small_responses_can_all_be_gathered_before_any_is_read() {
    let limiter = Arc::new(Limiter::concurrency(2).queue(10));
    let client = streaming(&limiter, &[(1, 32), (1, 32)]);
    let began = Instant::now();
    let responses = join_all((0..10).map(|_| client.get(URL).send())).await;
    assert_eq!(began.elapsed(), ms(8010));
    for response in responses {
        assert_eq!(response.unwrap().bytes().await.unwrap().len(), 64 << 10);
    }
    assert_eq!(limiter.in_use(), 0);
}

#[tokio::test]
async fn an_unread_response_that_is_empty_or_small_holds_no_permit() {
    let chunked = "HTTP/1.1 200 \r\nconnection: close\r\ntransfer-encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n";
    let replies = [
        Reply::status(204),
        Reply::with(404, &[], "no"),
        Reply::Close(chunked.into()),
        Reply::cut_body(),
        Reply::status(200),
    ];
    let server = Server::replying(replies).await;
    let client = client(Resilience::new().limit(Limiter::concurrency(1).queue(1)));
    let mut kept = Vec::new();
    for _ in 0..5 {
        kept.push(client.get(&server.url).send().await.unwrap());
    }
    assert!(kept.iter().all(|response| response.attempt_count() == 1));
    let texts = join_all(
        kept.into_iter()
            .map(async |response| response.text().await.ok()),
    )
    .await;
    let texts: Vec<_> = texts.iter().map(Option::as_deref).collect();
    assert_eq!(texts, [Some(""), Some("no"), Some("ok"), None, Some("")]);
}

#[tokio::test(start_paused = true)]
async fn a_failed_response_does_not_keep_the_permit_from_its_own_retry() {
    let (limiter, sent) = (Arc::new(Limiter::concurrency(1)), AtomicUsize::new(0));
    let client = in_memory(Resilience::new().limit(limiter.clone()), move |_| {
        let status = [503, 200][sent.fetch_add(1, Ordering::Relaxed)];
        ready(response(status, &[]).map(|_| paced([(100, 100)])))
    });
    let response = client.get(URL).send().await.unwrap();
    assert_eq!(
        (response.status().as_u16(), response.attempt_count()),
        (200, 2)
    );
    assert_eq!(limiter.in_use(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_rate_limiter_delays_no_response() {
    let client = streaming(&Arc::new(Limiter::per_second(5)), &[(1, 1)]);
    let began = Instant::now();
    client.get(URL).send().await.unwrap();
    assert_eq!(began.elapsed(), ms(0));
}
