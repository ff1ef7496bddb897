//! Which requests a hold covers, and how they wait.

use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use http::{Request, Response};
use nresilience::http::{RequestOptions, Resilience, ResponseExt};
use nresilience::{Breaker, BreakerState, Deadline, ErrorKind, Policy};
use reqwest::ResponseBuilderExt;
use tokio::time::{Instant, advance, sleep};

use crate::quota::{once, reading, refusal};
use crate::support::*;

/// Whether a request such as "POST /a body" is sent.
async fn is_sent(fake: &Fake, request: &str) -> bool {
    let mut words = request.split(' ');
    let request = Request::builder().method(words.next().unwrap());
    let request = request.uri(format!("http://api.test{}", words.next().unwrap()));
    let request = request.body(words.collect::<String>()).unwrap();
    fake.send_whole(request).await.is_ok()
}

async fn sent<const N: usize>(fake: &Fake, requests: [&str; N]) -> [bool; N] {
    let mut sent = [false; N];
    for (sent, request) in sent.iter_mut().zip(requests) {
        *sent = is_sent(fake, request).await;
    }
    sent
}

fn named(header: &str, name: &str, remaining: u64) -> Response<String> {
    let quota = format!("limit=9, remaining={remaining}, reset=600");
    response(200, &[(header, name), ("ratelimit", &quota)])
}

/// The same headers, from a server that enforces them.
fn throttled(mut response: Response<String>) -> Response<String> {
    *response.status_mut() = http::StatusCode::TOO_MANY_REQUESTS;
    response
}

/// It has one request for each `period`, and says so.
fn one_in(period: u64, resilience: Resilience) -> Fake {
    Fake::slow(resilience, move |_, time| {
        (ms(10), reading(1, 0, period - time.as_secs() % period))
    })
}

#[tokio::test(start_paused = true)]
async fn a_hold_starts_with_the_same_method_url_and_body() {
    for other in ["PUT /a?q x", "POST /b?q x", "POST /a?r x", "POST /a?q y"] {
        let fake = Fake::new(once(), |index| reading(5, index as u64, 60));
        let requests = ["POST /a?q x", "POST /a?q x", other, "POST /a?q x"];
        assert_eq!(sent(&fake, requests).await, [true, false, true, false]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_second_request_widens_it_if_it_is_throttled_or_reports_the_same_quota() {
    for (second, is_widened) in [
        (reading(5, 0, 60), true),
        (response(429, &[]), true),
        (response(403, &[("retry-after", "9")]), true),
        (reading(5, 0, 9), false),
        (reading(6, 0, 60), false),
        (named("x-ratelimit-bucket", "other", 0), false),
        (response(403, &[]), false),
        (response(503, &[("retry-after", "60")]), false),
    ] {
        let answers = [reading(5, 0, 60), second.clone(), response(200, &[])];
        let fake = Fake::new(once(), move |index| answers[index].clone());
        let sent = sent(&fake, ["GET /a", "GET /b", "GET /c"]).await;
        assert_eq!(sent, [true, true, !is_widened], "{second:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_route_seen_under_another_name_stays_outside() {
    for header in [
        "x-ratelimit-resource",
        "x-ratelimit-bucket",
        "ratelimit-name",
    ] {
        let fake = Fake::new(once(), move |index| match index {
            1 | 2 => named(header, "search", 0),
            _ => named(header, "core", 8),
        });
        sent(&fake, ["GET /repos/1", "GET /search/1", "GET /search/2"]).await;
        let requests = [
            "GET /repos/2",
            "PUT /repos/2",
            "GET /search/3",
            "GET /users",
        ];
        assert_eq!(sent(&fake, requests).await, [true, false, false, false]);
    }
}

#[tokio::test(start_paused = true)]
async fn probes_go_at_doubling_intervals_of_a_minute_at_most() {
    let fake = Fake::new(once(), |_| throttled(reading(5, 0, 3000)));
    for _ in 0..200 {
        refusal(&fake).await;
        advance(secs(1)).await;
    }
    let seconds = [0, 5, 15, 35, 75, 135, 195];
    assert_eq!(fake.arrivals(), seconds.map(|second| second * 1000));
}

#[tokio::test(start_paused = true)]
async fn a_probe_frees_its_route_or_the_host_or_nothing() {
    let name = |name, remaining| named("x-ratelimit-resource", name, remaining);
    // What follows it: its own route, the route that was spent, and that again.
    for (probe, expected) in [
        (name("core", 8), [true, true, false]),
        (response(200, &[]), [true, true, false]),
        (name("search", 8), [true, true, true]),
        (throttled(name("search", 0)), [false; 3]),
        (response(500, &[]), [false; 3]),
    ] {
        let (answer, lifts) = (probe.clone(), expected[2]);
        let fake = Fake::new(once(), move |index| match index {
            2 | 3 => answer.clone(),
            4.. if lifts => answer.clone(),
            _ => throttled(name("search", 0)),
        });
        sent(&fake, ["GET /search/1", "GET /search/2"]).await;
        advance(secs(5)).await;
        assert!(is_sent(&fake, "GET /repos/1").await);
        let requests = ["GET /repos/2", "GET /search/1", "GET /search/4"];
        assert_eq!(sent(&fake, requests).await, expected, "{probe:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_waiter_goes_as_the_probe_and_a_call_that_cannot_wait_for_the_reset_does_not_wait() {
    for (reset, arrivals) in [(29, vec![0, 5000]), (30, vec![0])] {
        let fake = Fake::new(Resilience::new(), move |index| {
            reading(5, index as u64, reset)
        });
        fake.get().await.unwrap();
        let (began, refusal) = (Instant::now(), refusal(&fake).await);
        assert_eq!(fake.arrivals(), arrivals);
        if reset == 30 {
            assert_eq!((refusal, began.elapsed()), (Some(ms(29_900)), ms(100)));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_with_one_attempt_is_refused_at_once() {
    let fake = Fake::new(Resilience::new(), |_| reading(5, 0, 3));
    let request = || get("http://api.test/").extension(RequestOptions::new().one_attempt());
    fake.send(request()).await.unwrap();
    let refusal = fake.send(request()).await.unwrap_err();
    assert_eq!(refusal.retry_after(), Some(secs(3)));
}

#[tokio::test(start_paused = true)]
async fn waiters_go_in_order_and_may_wait_until_the_deadline() {
    static API: Policy = Policy::http().build();
    let fake = one_in(4, Resilience::new().policy(&API));
    fake.get().await.unwrap();
    let call = |index: u32| fake.send(get("http://api.test/").header("index", index));
    let results = join_all((1..=9).map(call)).await;
    assert_eq!(
        fake.header("index")[1..],
        ["1", "2", "3", "4", "5", "6", "7"]
    );
    assert_eq!(fake.arrivals().last(), Some(&28_070));
    for (index, result) in results.into_iter().enumerate() {
        match result {
            Ok(response) => assert_eq!((response.attempt_count(), index < 7), (1, true)),
            Err(failure) => assert_eq!(failure.retry_after(), Some(ms(3900))),
        }
    }
    let status = API.status_of("api.test:80").unwrap();
    assert_eq!(status.breaker(), Some(BreakerState::Closed));
    assert_eq!(status.budget_tokens(), status.budget_capacity());
}

#[tokio::test(start_paused = true)]
async fn a_waiter_that_is_dropped_or_not_polled_does_not_block_the_next() {
    for (is_dropped, arrival) in [(true, 2010), (false, 2510)] {
        let fake = Fake::slow(Resilience::new(), |_, _| (ms(10), reading(5, 0, 2)));
        fake.get().await.unwrap();
        let mut first = Box::pin(fake.get());
        assert!((&mut first).now_or_never().is_none());
        let second = tokio::spawn(fake.get());
        sleep(ms(0)).await;
        let _kept = (!is_dropped).then_some(first);
        second.await.unwrap().unwrap();
        assert_eq!(fake.arrivals(), [0, arrival]);
    }
}

#[tokio::test(start_paused = true)]
async fn with_no_deadline_an_attempt_waits_only_for_a_reset_within_five_minutes() {
    for (reset, attempts) in [(300, 1), (301, 2)] {
        let patient = under(Policy::builder().deadline(Duration::MAX).no_backoff());
        let fake = Fake::new(patient, move |index| reading(5, index as u64, reset));
        fake.get().await.unwrap();
        assert_eq!(fake.get().await.unwrap().attempt_count(), attempts);
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_that_no_hold_covers_waits_only_for_recent_answers() {
    for (deadline, arrival) in [(secs(30), 5000), (secs(3), 1500)] {
        let resilience = under(Policy::http().ambient_deadline(true));
        let fake = Fake::slow(resilience, |index, _| {
            (secs(if index == 1 { 9 } else { 0 }), reading(5, 1, 3000))
        });
        fake.get().await.unwrap();
        let (slow, next) =
            tokio::join!(biased; fake.get(), Deadline::after(deadline).scope(fake.get()));
        assert!(slow.is_ok() && next.is_ok());
        assert_eq!(fake.arrivals(), [0, 0, arrival]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_whose_turn_comes_too_late_for_its_answer_is_not_sent() {
    for (method, count) in [("GET", 2), ("POST", 1)] {
        let resilience = under(Policy::http().deadline(secs(4)));
        let fake = Fake::slow(resilience, |_, _| (secs(2), reading(5, 0, 3)));
        let request = || get("http://api.test/").method(method);
        fake.send(request()).await.unwrap();
        let failure = fake.send(request()).await.unwrap_err();
        assert_eq!((fake.count(), failure.may_have_run()), (count, count == 2));
    }
}

#[tokio::test(start_paused = true)]
async fn a_wait_inside_another_call_is_no_failure_of_its_dependency() {
    let breaker = Breaker::new().consecutive_failures(1);
    let outer = Policy::builder()
        .attempts(1)
        .deadline(secs(3))
        .breaker(breaker)
        .build();
    let fake = one_in(4, Resilience::new());
    fake.get().await.unwrap();
    let inner = || async { fake.get().await.map(drop).map_err(std::io::Error::other) };
    let failure = outer.run(inner).await.unwrap_err();
    let kind = failure.library_error().unwrap().kind();
    assert_eq!((kind, fake.count()), (ErrorKind::DeadlineExceeded, 1));
    assert_eq!(outer.status().breaker(), Some(BreakerState::Closed));
}

#[tokio::test(start_paused = true)]
async fn a_host_that_has_published_nothing_costs_no_allocation() {
    let allocations = |resilience| {
        let fake = Fake::new(resilience, |_| response(200, &[("x-request-id", "1")]));
        let call = |key: u32| fake.send(get("http://api.test/").header("x-api-key", key));
        let calls = || (0..10).for_each(|key| drop(call(key).now_or_never().unwrap()));
        drop(call(99).now_or_never());
        allocation_counter::measure(calls).count_total
    };
    assert_eq!(
        allocations(Resilience::new()),
        allocations(Resilience::new().no_quota())
    );
}

#[tokio::test(start_paused = true)]
async fn a_bucket_that_refills_lets_a_request_go_for_each_unit() {
    let fake = Fake::slow(Resilience::new(), |index, _| {
        let empty = [
            ("x-ratelimit-limit-requests", "500"),
            ("x-ratelimit-remaining-requests", "0"),
            ("x-ratelimit-reset-requests", "1m0s"),
        ];
        let latency = if index == 0 { Duration::ZERO } else { secs(2) };
        (latency, response(200, &empty))
    });
    fake.get().await.unwrap();
    join_all((0..3).map(|_| fake.get())).await;
    assert_eq!(fake.arrivals(), [0, 120, 240, 360]);
}

#[tokio::test(start_paused = true)]
async fn a_key_from_the_extensions_holds_all_its_requests_at_once() {
    #[derive(Clone, Hash)]
    struct Model(&'static str);

    let by_model = once().quota_key(|request| request.extensions().get::<Model>().cloned());
    let spent = |request: reqwest::Request| async move {
        let response = Response::builder().url(request.url().clone());
        let response = response.header("ratelimit", "a;r=0;t=60");
        response.body("".into()).unwrap()
    };
    let (fake, client) = (
        Fake::new(by_model.clone(), |_| reading(5, 0, 60)),
        in_memory(by_model, spent),
    );
    for (path, model, is_sent) in [
        ("a", "large", true),
        ("b", "large", false),
        ("a", "small", true),
    ] {
        let layered = fake.send(get(&format!("http://one.test/{path}")).extension(Model(model)));
        assert_eq!(layered.await.is_ok(), is_sent);
        let request = client.get(format!("http://two.test/{path}"));
        let sent = request.with_extension(Model(model)).send().await;
        assert_eq!(sent.is_ok(), is_sent);
    }
}

#[cfg(feature = "testing")]
#[tokio::test(start_paused = true)]
async fn a_drain_ends_the_wait_for_a_reset() {
    nresilience::testing::Sandbox::start();
    let (fake, began) = (one_in(20, Resilience::new()), Instant::now());
    fake.get().await.unwrap();
    let draining = async {
        sleep(ms(290)).await;
        nresilience::drain(secs(60));
    };
    let (refusal, ()) = tokio::join!(refusal(&fake), draining);
    assert_eq!((refusal, began.elapsed()), (Some(ms(19_710)), ms(300)));
}
