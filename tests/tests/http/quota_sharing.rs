//! A spent quota beside requests that do not share it, and servers that do not enforce theirs.

use std::future::ready;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use futures_util::future::join_all;
use http::{Request, Response};
use nresilience::http::Resilience;
use reqwest::ResponseBuilderExt;
use reqwest_middleware::{ClientWithMiddleware, RequestBuilder};
use tokio::time::sleep;

use crate::quota::{once, reading};
use crate::support::*;

/// The default client. `answer` is given the URL and the body as one text.
fn serving(
    answer: impl Fn(&str) -> Response<String> + Send + Sync + 'static,
) -> ClientWithMiddleware {
    in_memory(Resilience::new(), move |request| {
        let body = request.body().and_then(|body| body.as_bytes());
        let body = String::from_utf8_lossy(body.unwrap_or_default());
        let (head, _) = answer(&format!("{} {body}", request.url())).into_parts();
        let mut response = Response::builder().url(request.url().clone());
        *response.headers_mut().unwrap() = head.headers;
        ready(response.status(head.status).body("".into()).unwrap())
    })
}

/// A request such as "POST /a body", with `index` for each `#`.
fn request(client: &ClientWithMiddleware, text: &str, index: usize) -> RequestBuilder {
    let text = text.replace('#', &index.to_string());
    let mut words = text.splitn(3, ' ');
    let method = words.next().unwrap().parse().unwrap();
    let url = format!("http://api.test{}", words.next().unwrap());
    (client.request(method, url)).body(words.collect::<String>())
}

async fn is_served(request: RequestBuilder) -> bool {
    request.send().await.is_ok_and(|it| it.status() == 200)
}

/// Makes 40 `healthy` calls, one a second, beside a `spent` one every 100 ms. Gives those that fail.
async fn failures(client: &ClientWithMiddleware, spent: &str, healthy: &str) -> Vec<usize> {
    let busy = join_all((0..400).map(async |index| {
        sleep(ms(100 * index as u64)).await;
        assert!(!is_served(request(client, spent, index)).await);
    }));
    let calm = join_all((0..40).map(async |index| {
        sleep(ms(550 + 1000 * index as u64)).await;
        (!is_served(request(client, healthy, index)).await).then_some(index)
    }));
    tokio::join!(busy, calm).1.into_iter().flatten().collect()
}

/// What the hold refuses before its first probe.
const FIRST_FIVE: [usize; 5] = [0, 1, 2, 3, 4];

fn by_resource(text: &str) -> Response<String> {
    let (status, name, quota) = match text.contains("/search") {
        true => (403, "search", "limit=30, remaining=0, reset=600"),
        false => (200, "core", "limit=30, remaining=29, reset=3000"),
    };
    let headers = [("x-ratelimit-resource", name), ("ratelimit", quota)];
    response(status, &headers)
}

fn throttling(word: &'static str) -> ClientWithMiddleware {
    serving(move |text| match text.contains(word) {
        true => response(429, &[("retry-after", "900")]),
        false => response(200, &[]),
    })
}

#[tokio::test(start_paused = true)]
async fn a_busy_caller_does_not_take_the_probes_of_other_requests() {
    for prefix in ["", "/proxy/github"] {
        let [spent, healthy] = ["search?q=#", "repos/#"].map(|it| format!("GET {prefix}/{it}"));
        let client = serving(by_resource);
        assert_eq!(failures(&client, &spent, &healthy).await, FIRST_FIVE);
    }
    for (word, spent, healthy) in [
        ("login", "POST /login u#", "GET /items/#"),
        ("org=1", "GET /geo?q=#&org=1", "GET /geo?q=#&org=2"),
        ("big", "POST /chat big #", "POST /chat mini #"),
    ] {
        let client = throttling(word);
        assert_eq!(failures(&client, spent, healthy).await, FIRST_FIVE);
    }
}

#[tokio::test(start_paused = true)]
async fn a_prefix_and_a_version_do_not_make_two_routes_one() {
    let client = serving(by_resource);
    assert!(is_served(request(&client, "GET /api/v3/repos/a", 0)).await);
    let failed = failures(&client, "GET /api/v3/search?q=#", "GET /api/v3/repos/#").await;
    assert_eq!(failed, [0; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_route_that_was_served_without_a_reading_stays_outside() {
    let client = throttling("login");
    assert!(!is_served(request(&client, "POST /login", 0)).await);
    sleep(secs(900)).await;
    assert!(is_served(request(&client, "GET /items", 0)).await);
    let failed = failures(&client, "POST /login u#", "GET /items/#").await;
    assert_eq!(failed, [0; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_fallback_that_was_served_beside_a_hold_stays_outside_when_it_widens() {
    static THROTTLED: AtomicU64 = AtomicU64::new(0);
    let client = serving(|text| match text.contains("big") {
        true => {
            THROTTLED.fetch_add(1, Relaxed);
            response(429, &[("ratelimit", "limit=9, remaining=0, reset=900")])
        }
        false => reading(5000, 4999, 1),
    });
    let prompt = "word ".repeat(200);
    let chat = |model| format!(r#"POST /v1/chat {{"input":"{prompt} #","model":"{model}"}}"#);
    for index in 0..8 {
        assert!(!is_served(request(&client, &chat("big"), index)).await);
        assert!(is_served(request(&client, &chat("mini"), index)).await);
        sleep(secs(1)).await;
    }
    // The two that made the hold, and its probe.
    assert_eq!(THROTTLED.load(Relaxed), 3);
}

#[tokio::test(start_paused = true)]
async fn a_key_in_the_query_or_a_cookie_is_a_credential() {
    let client = throttling("key=A");
    let failed = failures(&client, "GET /geo?q=#&key=A", "GET /geo?q=#&key=B").await;
    assert_eq!(failed, [0; 0]);

    let fake = Fake::new(once(), |_| response(429, &[("retry-after", "900")]));
    for (cookie, is_sent) in [("sid=A", true), ("sid=B", true), ("sid=A", false)] {
        let request = get("http://api.test/me").header("cookie", cookie);
        assert_eq!(fake.send(request).await.is_ok(), is_sent);
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_serves_at_zero_is_not_held_to_it() {
    for (quota, path, failed) in [
        ("limit=0, remaining=0", "#", &[][..]),
        ("limit=0, remaining=0, reset=60", "#", &[]),
        ("limit=9, remaining=0, reset=3600", "#", &[2, 3, 4, 5]),
        ("limit=9, remaining=0, reset=3600", "", &[1, 2, 3, 4]),
    ] {
        let client = serving(move |_| response(200, &[("ratelimit", quota)]));
        for index in 0..12 {
            let began = tokio::time::Instant::now();
            let served = is_served(request(&client, &format!("GET /x/{path}"), index)).await;
            let expected = (!failed.contains(&index), ms(if served { 0 } else { 100 }));
            assert_eq!((served, began.elapsed()), expected, "{quota}: {index}");
            sleep(secs(1)).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_throttled_call_gets_its_response_if_the_hold_outlasts_it() {
    // Its retry is refused by a hold that another call of the same request has extended.
    let fake = Fake::slow(Resilience::new(), |index, _| {
        let (latency, wait) = [(10, "2"), (500, "600")][index];
        (ms(latency), response(429, &[("retry-after", wait)]))
    });
    let (first, _) = tokio::join!(biased; fake.get(), fake.get());
    assert_eq!(first.unwrap().headers()["retry-after"], "2");
}

#[tokio::test(start_paused = true)]
async fn a_write_with_little_time_does_not_wait_for_other_answers() {
    let fake = Fake::slow(under(quick().deadline(secs(3))), |index, _| {
        (secs([0, 20, 2][index]), reading(9, 1, 60))
    });
    fake.get().await.unwrap();
    let write = fake.send(Request::post("http://api.test/orders"));
    let (_, write) = tokio::join!(biased; fake.get(), write);
    assert_eq!((write.is_ok(), fake.arrivals()), (true, vec![0; 3]));
}

#[tokio::test(start_paused = true)]
async fn a_write_of_unknown_length_is_not_sent_late() {
    let fake = Fake::slow(under(quick().deadline(secs(5))), |index, _| {
        (secs([0, 0, 2][index]), reading(9, 0, 4))
    });
    for url in ["http://api.test/a/0", "http://api.test/a/1"] {
        fake.send(get(url)).await.unwrap();
    }
    let write = fake.send(Request::post("http://api.test/orders"));
    let failure = write.await.unwrap_err();
    assert_eq!((failure.may_have_run(), fake.count()), (false, 2));
}
