//! A client's own verdicts.

use std::sync::{Arc, Mutex};

use nresilience::http::{Resilience, ResponseExt, ResponseView};
use nresilience::{Classify, Verdict};
use tokio::time::Instant;

use crate::support::*;

const URL: &str = "http://api.test/";

fn out_of_credit(response: &ResponseView<'_>) -> Option<Verdict> {
    (response.body() == b"out of credit").then_some(Verdict::PERMANENT)
}

fn saying(status: u16, headers: Headers<'_>, body: &str) -> http::Response<String> {
    response(status, headers).map(|_| body.to_owned())
}

#[tokio::test]
async fn a_429_that_is_declared_permanent_comes_back_whole_with_that_verdict() {
    let replies = [
        Reply::with(429, &[], "busy"),
        Reply::with(429, &[], "out of credit"),
    ];
    let server = Server::replying(replies).await;
    let client = client(under(quick()).classify(out_of_credit));
    let response = client.post(&server.url).send().await.unwrap();
    assert_eq!(response.url().as_str(), format!("{}/", server.url));

    let error = response.ensure_success_with_body(100).await.unwrap_err();
    assert_eq!(error.body(), b"out of credit");
    assert_eq!(error.verdict(), Verdict::PERMANENT);
    assert!(error.verdict().proves_unsent());
    assert_eq!(server.count(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_response_that_is_declared_permanent_sets_no_hold() {
    let headers = [
        ("retry-after", "20"),
        ("x-ratelimit-remaining", "0"),
        ("x-ratelimit-reset", "20"),
    ];
    let resilience = Resilience::new().classify(out_of_credit);
    let fake = Fake::new(resilience, move |_| saying(429, &headers, "out of credit"));
    for _ in 0..3 {
        assert_eq!(fake.get().await.unwrap().status(), 429);
    }
    assert_eq!(fake.arrivals(), [0, 0, 0]);
}

#[tokio::test(start_paused = true)]
async fn a_success_that_is_declared_throttled_is_retried_and_holds_its_like() {
    let resilience =
        Resilience::new()
            .buffer_body(100)
            .classify(|response| match response.body() {
                b"slow down" => Verdict::throttled().after(secs(3)),
                _ => response.verdict(),
            });
    let fake = Fake::new(resilience, |index| {
        saying(200, &[], ["slow down", "ok"][index.min(1)])
    });
    let (first, second) = tokio::join!(fake.get(), fake.get());
    assert_eq!(
        (
            first.unwrap().attempt_count(),
            second.unwrap().attempt_count()
        ),
        (2, 1)
    );
    assert_eq!(fake.arrivals(), [0, 3000, 3000]);
}

#[tokio::test(start_paused = true)]
async fn the_servers_pushback_holds_and_a_verdict_alone_does_not_resend_a_write() {
    let locked =
        |response: &ResponseView<'_>| (response.status() == 423).then_some(Verdict::TRANSIENT);
    let fake = Fake::new(Resilience::new().classify(locked), |_| {
        response(423, &[("retry-after", "2")])
    });
    fake.get().await.unwrap();
    assert_eq!(fake.arrivals(), [0, 2000, 4000]);
    let post = fake.send(http::Request::post(URL)).await.unwrap();
    assert_eq!(post.attempt_count(), 1);
}

#[tokio::test(start_paused = true)]
async fn only_the_start_of_a_failure_is_read_and_not_for_long() {
    for (status, chunks, kibibytes_seen, waited) in [
        (400, vec![(0, 40); 10], 80, 0),
        (400, vec![(0, 1), (60, 399)], 1, 2),
        (200, vec![(1, 400)], 0, 0),
    ] {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let log = seen.clone();
        let resilience = Resilience::new().classify(move |response| {
            log.lock().unwrap().push(response.body().len() >> 10);
            response.verdict()
        });
        let client = in_memory(resilience, move |_| {
            std::future::ready(response(status, &[]).map(|_| paced(chunks.clone())))
        });
        let began = Instant::now();
        let response = client.get(URL).send().await.unwrap();
        assert_eq!(began.elapsed(), secs(waited));
        assert_eq!(*seen.lock().unwrap(), [kibibytes_seen]);
        assert_eq!(response.bytes().await.unwrap().len(), 400 << 10);
    }
}

#[tokio::test]
async fn a_buffered_success_that_is_cut_is_retried_without_asking() {
    let server = Server::replying([Reply::cut_body(), Reply::with(200, &[], "whole")]).await;
    let resilience = under(quick()).buffer_body(1000).classify(|response| {
        assert_eq!(response.body(), b"whole");
        Verdict::OK
    });
    let response = client(resilience).get(&server.url).send().await.unwrap();
    assert_eq!(response.attempt_count(), 2);
    assert_eq!(response.text().await.unwrap(), "whole");
}
