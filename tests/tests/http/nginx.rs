//! The client against nginx, in front of a server that notes what reaches it.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use futures_util::future::join_all;
use nresilience::http::ResponseExt;
use nresilience::{Backoff, Limiter, Policy};
use tokio::time::sleep;

use crate::support::*;

/// Enough patience for a crowd: the default budget and breaker would rather shed it.
fn persistent() -> nresilience::PolicyBuilder {
    let backoff = Backoff::new().throttled_base(ms(100)).max_delay(secs(1));
    Policy::builder()
        .no_budget()
        .attempts(100)
        .deadline(secs(120))
        .backoff(backoff)
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn limit_req_is_outlasted_and_no_post_arrives_twice() {
    for (status, retries_posts) in [(429, true), (503, false)] {
        let upstream = Server::replying([Reply::status(200)]).await;
        let rules = format!("limit_req zone=all burst=5 nodelay; limit_req_status {status};");
        let nginx = Nginx::start(&upstream, &rules).await;
        let client = client(under(persistent()));
        let gets = join_all((0..30).map(|_| client.get(&nginx.url).send()));
        let posts = join_all((0..30).map(|n| client.post(&nginx.url).body(n.to_string()).send()));
        let (gets, posts) = tokio::join!(gets, posts);

        assert!(gets.into_iter().all(|get| get.unwrap().status() == 200));
        assert!(nginx.logged(&format!("GET {status}")) > 0);
        let posts: Vec<_> = posts.into_iter().map(Result::unwrap).collect();
        let served = posts.iter().filter(|post| post.status() == 200).count();
        assert_eq!(upstream.orders().len(), served);
        assert_eq!(served == 30, retries_posts);
        assert_eq!(
            posts.iter().any(|post| post.attempt_count() > 1),
            retries_posts
        );
    }
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn under_limit_req_the_default_client_completes_more_and_is_turned_away_less() {
    let run = async |client: nresilience::reqwest::ClientWithMiddleware| {
        let upstream = Server::replying([Reply::status(200)]).await;
        let rules = "limit_req zone=all burst=20 nodelay; limit_req_status 429; add_header Retry-After 1 always;";
        let nginx = Nginx::start(&upstream, rules).await;
        let worker = async |worker: u32| {
            let mut served = 0;
            for index in 0..25 {
                let post = client.post(&nginx.url).body(format!("{worker} {index}"));
                served += usize::from(post.send().await.unwrap().status() == 200);
            }
            served
        };
        let served: usize = join_all((0..4).map(worker)).await.iter().sum();
        assert_eq!(upstream.orders().len(), served);
        (served, nginx.logged("POST 429"))
    };
    let (bare, ours) = (
        run(bare().into()).await,
        run(client(Default::default())).await,
    );
    println!("(served, 429s): {bare:?} bare, {ours:?} ours");
    assert_eq!(ours.0, 100);
    assert!(ours.1 * 2 < bare.1, "{bare:?} {ours:?}");
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn a_limiter_under_nginxs_rate_is_never_turned_away() {
    let upstream = Server::replying([Reply::status(200)]).await;
    let nginx = Nginx::start(&upstream, "limit_req zone=all burst=20 nodelay;").await;
    let limiter = Limiter::per_second(18).burst(5).queue(60);
    let client = client(nresilience::http::Resilience::new().limit(limiter));
    for get in join_all((0..60).map(|_| client.get(&nginx.url).send())).await {
        assert_eq!(get.unwrap().status(), 200);
    }
    assert_eq!(nginx.logged("GET 503"), 0);
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn across_restarts_every_get_succeeds_and_no_post_arrives_twice() {
    // Every fortieth request hangs, so that each restart cuts some that have arrived.
    let script = |index, _: &_| {
        if index % 40 == 39 {
            Reply::silence()
        } else {
            Reply::status(200)
        }
    };
    let upstream = Server::start(script).await;
    let mut nginx = Nginx::start(&upstream, "").await;
    let client = client(under(persistent().attempt_timeout(secs(2))));
    let (url, done, next) = (nginx.url.clone(), AtomicBool::new(false), AtomicU32::new(0));

    let getting = async || {
        let mut retried = 0;
        while !done.load(Ordering::Relaxed) {
            let response = client
                .get(&url)
                .send()
                .await
                .unwrap()
                .ensure_success()
                .unwrap();
            retried += u32::from(response.attempt_count() > 1);
        }
        retried
    };
    let posting = async || {
        let mut ends = Vec::new();
        while !done.load(Ordering::Relaxed) {
            let order = next.fetch_add(1, Ordering::Relaxed).to_string();
            let response = client.post(&url).body(order.clone()).send().await;
            ends.push((
                order,
                response.ok().map(|response| response.attempt_count()),
            ));
        }
        ends
    };
    let restarting = async {
        for _ in 0..3 {
            let before = upstream.count();
            while upstream.count() < before + 300 {
                sleep(ms(5)).await;
            }
            nginx.restart().await;
        }
        done.store(true, Ordering::Relaxed);
    };
    let (gets, posts) = (
        join_all((0..8).map(|_| getting())),
        join_all((0..8).map(|_| posting())),
    );
    let (retried, posts, ()) = tokio::join!(gets, posts, restarting);

    let (arrived, posts) = (upstream.orders(), posts.concat());
    assert!(
        posts
            .iter()
            .all(|(order, end)| end.is_none() || arrived.contains(order))
    );
    let lost = |(order, end): &&(String, Option<u32>)| end.is_none() && arrived.contains(order);
    let lost = posts.iter().filter(lost).count();
    let resent = posts.iter().filter(|(_, end)| *end > Some(1)).count();
    let retried: u32 = retried.iter().sum();
    println!(
        "{} requests; {retried} GETs and {resent} POSTs retried; {lost} POSTs lost their answer",
        upstream.count()
    );
    assert!(
        retried > 0 && resent > 0 && lost > 0,
        "the restarts disturbed nothing"
    );
}
