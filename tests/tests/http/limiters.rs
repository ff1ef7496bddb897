//! Limiters that follow a client's hosts, and their throttles.

use std::sync::Arc;

use nresilience::{Limiter, Policy};
use nresilience_tests::{Counting, Throttling};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn each_host_has_a_limiter_of_its_own() {
    let limiter = Arc::new(Limiter::per_window(1, secs(60)).per_key());
    let client = under(Policy::http().attempts(1)).limit(limiter.clone());
    let fake = Fake::new(client, |_| response(200, &[]));
    let mut sent = Vec::new();
    for url in [
        "http://a.test/",
        "http://A.test/x",
        "http://a.test:81/",
        "http://b.test/",
    ] {
        sent.push(fake.send(get(url)).await.is_ok());
    }
    assert_eq!(sent, [true, false, true, true]);
    assert_eq!(limiter.status_of("a.test:80").in_use(), 1);
}

/// A `Retry-After` also makes the client hold every request to that host.
#[tokio::test(start_paused = true)]
async fn an_adaptive_rate_finds_the_limit_of_each_host() {
    for counting in Counting::ALL {
        for headers in [&[][..], &[("retry-after", "1")]] {
            let limiter = Arc::new(Limiter::adaptive_rate().per_key());
            let client = under(Policy::batch()).limit(limiter.clone());
            let mut workers = JoinSet::new();
            let servers = [("a.test", 10), ("b.test", 40)].map(|(host, limit)| {
                let server = Arc::new(Throttling::new(counting, limit, ms(300)));
                let counter = server.clone();
                let fake = Fake::slow(client.clone(), move |_, _| match counter.accepts() {
                    true => (ms(40), response(200, &[])),
                    false => (ms(10), response(429, headers)),
                });
                for fake in vec![fake; 12] {
                    workers.spawn(async move {
                        loop {
                            let response = fake.send(get(&format!("http://{host}/"))).await;
                            assert_eq!(response.unwrap().status(), 200);
                        }
                    });
                }
                (server, limit)
            });
            sleep(secs(60)).await;
            assert!(workers.try_join_next().is_none());
            for (server, limit) in servers {
                let (accepted, throttled) = server.take_counts();
                println!(
                    "{counting:?} {headers:?}: {accepted} of {}, {throttled} throttled",
                    60 * limit
                );
                assert!(accepted >= 48 * limit && 9 * throttled < accepted);
            }
        }
    }
}
