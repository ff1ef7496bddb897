//! Weights of requests, and limiters for each host.

use std::future::ready;
use std::io;
use std::sync::Arc;

use futures_util::future::join_all;
use nresilience::http::{RequestOptions, Resilience, ResponseExt};
use nresilience::{Classify, Limiter, Policy, Verdict};
use tokio::time::{Instant, sleep};

use crate::support::*;

const URL: &str = "http://api.test/";

fn tokens() -> Arc<Limiter> {
    Arc::new(Limiter::per_window(90_000, secs(60)).queue(1000))
}

fn weighing(limiter: &Limiter, weight: i64) -> http::request::Builder {
    get(URL).extension(RequestOptions::new().weight(limiter, weight))
}

#[tokio::test(start_paused = true)]
async fn a_weight_is_for_its_own_limiter_and_is_settled_after_the_body_is_read() {
    let (tokens, requests) = (tokens(), tokens());
    let resilience = Resilience::new()
        .limit(tokens.clone())
        .limit(requests.clone());
    let client = in_memory(resilience, |_| ready(http::Response::new("800".into())));
    let options = RequestOptions::new()
        .weight(&tokens, 9)
        .weight(&tokens, 4_600);
    let response = client
        .post(URL)
        .with_extension(options)
        .send()
        .await
        .unwrap();
    assert_eq!((tokens.in_use(), requests.in_use()), (4_600, 1));

    let settlement = response.settlement();
    assert!(settlement.settle(&tokens, response.json::<u32>().await.unwrap()));
    assert_eq!((tokens.in_use(), requests.in_use()), (800, 1));
    assert!(!settlement.settle(&Limiter::per_second(1), 5));
    assert!(
        !client
            .get(URL)
            .send()
            .await
            .unwrap()
            .settlement()
            .settle(&tokens, 5)
    );
    assert_eq!(tokens.in_use(), 801);
}

#[tokio::test(start_paused = true)]
async fn settled_weights_let_a_batch_use_its_whole_quota() {
    let tokens = tokens();
    let resilience = under(Policy::batch()).limit(tokens.clone());
    let (fake, began) = (
        Fake::slow(resilience, |_, _| (secs(2), response(200, &[]))),
        Instant::now(),
    );
    let call = async |_| {
        let response = fake.send(weighing(&tokens, 4_600)).await.unwrap();
        assert!(tokens.in_use() <= 90_000);
        response.settlement().settle(&tokens, 800);
    };
    join_all((0..200).map(call)).await;
    assert!(began.elapsed() < secs(120), "{:?}", began.elapsed());
}

#[tokio::test(start_paused = true)]
async fn only_an_attempt_that_proves_unsent_gives_its_weight_back() {
    for (status, in_use) in [(429, 100), (503, 200)] {
        let tokens = tokens();
        let resilience = Resilience::new().limit(tokens.clone());
        let fake = Fake::new(resilience, move |index| response([status, 200][index], &[]));
        fake.send(weighing(&tokens, 100)).await.unwrap();
        assert_eq!(tokens.in_use(), in_use);
    }
}

#[tokio::test]
async fn a_failed_connect_or_a_body_that_cannot_be_made_costs_no_weight() {
    let (tokens, closed) = (tokens(), Closed::port());
    let client = client(under(quick()).limit(tokens.clone()));
    let weighted = RequestOptions::new().weight(&tokens, 100);
    let no_body = || Err::<String, _>(io::Error::other("no disk"));
    for options in [weighted.clone(), weighted.body_from(no_body)] {
        client
            .post(&closed.url)
            .with_extension(options)
            .send()
            .await
            .unwrap_err();
        assert_eq!(tokens.in_use(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_weighted_concurrency_permit_is_held_for_the_body() {
    let slots = Arc::new(Limiter::concurrency(10));
    let resilience = Resilience::new().limit(slots.clone());
    let client = in_memory(resilience, |_| ready(http::Response::new(paced([(5, 1)]))));
    let options = RequestOptions::new().weight(&slots, 7);
    let response = client
        .get(URL)
        .with_extension(options)
        .send()
        .await
        .unwrap();
    assert_eq!(slots.in_use(), 7);
    let settlement = response.settlement();
    sleep(secs(6)).await;
    settlement.settle(&slots, 3);
    assert_eq!(slots.in_use(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_weight_that_cannot_be_taken_is_a_permanent_error() {
    let (ours, other) = (tokens(), tokens());
    let fake = Fake::new(Resilience::new().limit(ours.clone()), |_| {
        response(200, &[])
    });
    for (request, cause) in [
        (weighing(&other, 5), "does not have"),
        (weighing(&ours, 90_001), "can never fit"),
        (weighing(&ours, -1), "can never fit"),
    ] {
        let failure = fake.send(request).await.unwrap_err();
        assert_eq!(failure.verdict(), Verdict::PERMANENT);
        let text = format!("{:#}", anyhow::Error::from(failure));
        assert!(text.contains(cause), "{text}");
    }
    assert_eq!(fake.count(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_limiter_for_each_key_is_one_for_each_host() {
    let resilience = Resilience::new().limit(Limiter::concurrency(1).queue(9).per_key());
    let client = in_memory(resilience, |_| ready(http::Response::new(paced([(2, 1)]))));
    let began = Instant::now();
    let fetch = async |url| {
        client.get(url).send().await.unwrap().bytes().await.unwrap();
        began.elapsed().as_secs()
    };
    let urls = [
        "http://a.test/1",
        "http://b.test/",
        "http://a.test/2",
        "http://a.test:81/",
    ];
    assert_eq!(join_all(urls.map(fetch)).await, [2, 2, 4, 2]);
}
