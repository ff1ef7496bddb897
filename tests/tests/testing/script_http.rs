use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use bytes::Bytes;
use futures_util::stream;
use http::Request;
use http_body_util::BodyExt;
use nresilience::http::{Resilience, ResponseExt};
use nresilience::reqwest::{MiddlewareError, RequestBuilderExt};
use nresilience::testing::HttpScript;
use nresilience::tower::HttpLayer;
use nresilience::{Classify, Policy, Verdict};
use nresilience_tests::{EXACT, timed};
use tower::{Layer, ServiceExt};

use crate::{ms, secs};

const URL: &str = "https://shop.test/orders?page=2";

fn exact() -> Resilience {
    let policy = Policy::http().attempts(6).attempt_timeout(secs(10));
    Resilience::new().policy(policy.backoff(EXACT).build())
}

fn one_attempt() -> Resilience {
    Resilience::new().policy(Policy::http().attempts(1).build())
}

fn every_failure() -> HttpScript {
    let script = HttpScript::new().fail_to_connect().disconnect().hang();
    let script = script
        .respond(429)
        .header("retry-after", "2")
        .taking(ms(50));
    script
        .respond(200)
        .header("etag", "7")
        .body("three ")
        .body("bolts")
}

/// The backoff doubles from 100 ms, the hang is cut after 10 s, and a pushback is exact.
const STARTS: [u64; 5] = [0, 100, 300, 10_700, 12_750];

#[tokio::test(start_paused = true)]
async fn it_stands_under_the_reqwest_client() {
    let server = every_failure();
    let request = server
        .client_with(exact())
        .get(URL)
        .header("accept", "text/plain");
    let response = request.send().await.unwrap();
    assert_eq!(response.url().as_str(), URL);
    assert_eq!(response.headers()["etag"], "7");
    assert_eq!(response.content_length(), Some(11));
    assert_eq!(response.attempt_count(), 5);
    assert_eq!(response.text().await.unwrap(), "three bolts");

    assert_eq!(server.starts(), STARTS.map(ms));
    let requests = server.requests();
    assert_eq!((server.calls(), requests.len()), (5, 4));
    assert_eq!(requests[3].uri(), URL);
    assert_eq!(requests[3].headers()["accept"], "text/plain");
}

#[tokio::test(start_paused = true)]
async fn it_stands_under_the_tower_layer() {
    let server = every_failure();
    let client = HttpLayer::new(exact()).layer(server.clone());
    let request = Request::put(URL).body("bolts".to_owned()).unwrap();
    let body = client.oneshot(request).await.unwrap().into_body();
    assert_eq!(body.collect().await.unwrap().to_bytes(), "three bolts");
    assert_eq!(server.starts(), STARTS.map(ms));
    let bodies = server.requests().into_iter().map(Request::into_body);
    assert_eq!(Vec::from_iter(bodies), ["bolts"; 4]);
}

#[tokio::test(start_paused = true)]
async fn a_write_is_sent_again_only_after_what_proves_it_undone() {
    let script = || {
        HttpScript::new()
            .fail_to_connect()
            .respond(429)
            .disconnect()
            .respond(200)
    };
    for url in [URL, "http://127.0.0.1:8080/orders"] {
        let own = nresilience::reqwest::build_client_with(
            reqwest::Client::builder(),
            reqwest::redirect::Policy::default(),
            exact(),
        );
        let servers = [script(), script()];
        for client in [
            servers[0].client_with(exact()),
            servers[1].behind(own.unwrap()),
        ] {
            let error = client.post(url).body("bolts").send().await.unwrap_err();
            assert!(!error.verdict().proves_unsent());
        }
        assert_eq!(servers.map(|server| server.calls()), [3, 3]);
    }
    let server = script();
    let client = HttpLayer::new(exact()).layer(server.clone());
    let request = Request::post(URL).body("bolts".to_owned()).unwrap();
    assert!(client.oneshot(request).await.unwrap_err().may_have_run());
    assert_eq!(server.calls(), 3);
}

#[tokio::test(start_paused = true)]
async fn its_errors_are_reqwests_own() {
    let server = HttpScript::new().fail_to_connect().disconnect();
    let client = server.client_with(one_attempt());
    for is_connect in [true, false] {
        let Err(MiddlewareError::Reqwest(error)) = client.get(URL).send().await else {
            panic!("not an error of reqwest's");
        };
        assert_eq!(error.is_connect(), is_connect);
        assert_eq!(error.verdict().proves_unsent(), is_connect);
        assert_eq!(error.url().unwrap().as_str(), URL);
    }
}

#[tokio::test(start_paused = true)]
async fn a_requests_timeout_covers_the_head_and_the_body() {
    let server = HttpScript::new().hang().respond(200).body("three").stall();
    let client = server.behind(reqwest::Client::new().into());
    let send = || client.get(URL).timeout(secs(3)).send();
    let (result, took) = timed(async { send().await }).await;
    assert_eq!((result.unwrap_err().is_timeout(), took), (true, secs(3)));
    let (result, took) = timed(async { send().await.unwrap().text().await }).await;
    assert_eq!((result.unwrap_err().is_timeout(), took), (true, secs(3)));
}

#[tokio::test(start_paused = true)]
async fn a_download_resumes_after_a_cut_and_a_stall() {
    let rest = |script: HttpScript, range| {
        let script = script.respond(206).header("etag", "\"v1\"");
        script.header("content-range", range)
    };
    let server = HttpScript::new().respond(200).header("etag", "\"v1\"");
    let server = server.header("content-length", "9").body("one").cut();
    let server = rest(server, "bytes 3-8/9").body("two").stall();
    let server = rest(server, "bytes 6-8/9")
        .body("s")
        .pause(secs(1))
        .body("ix");

    let response = server.client().get(URL).download().await.unwrap();
    assert_eq!(response.text().await.unwrap(), "onetwosix");
    let requests = server.requests();
    assert_eq!(requests[1].headers()["range"], "bytes=3-");
    assert_eq!(requests[2].headers()["range"], "bytes=6-");
}

#[tokio::test(start_paused = true)]
async fn a_request_whose_body_fails_is_kept_as_far_as_it_came() {
    let server = HttpScript::new().respond(200);
    let chunks = [Ok(Bytes::from("three")), Err(io::Error::other("no more"))];
    let body = reqwest::Body::wrap_stream(stream::iter(chunks));
    assert!(server.client().put(URL).body(body).send().await.is_err());
    assert_eq!(server.requests()[0].body(), "three");
}

#[tokio::test(start_paused = true)]
async fn a_body_has_the_length_that_it_would_on_a_socket() {
    let read = async |method: &str, script: HttpScript| {
        let request = script
            .client_with(one_attempt())
            .request(method.parse().unwrap(), URL);
        let response = request.send().await.unwrap();
        let length = response.headers().get("content-length").cloned();
        let length = length.map(|it| it.to_str().unwrap().parse::<u8>().unwrap());
        (length, response.text().await.map_err(|it| it.verdict()))
    };
    let one = |status| HttpScript::new().respond(status).body("one");
    let of = |length| one(200).header("content-length", length);
    let text = |text: &str| Ok(text.to_owned());
    assert_eq!(read("HEAD", one(200)).await, (Some(3), text("")));
    assert_eq!(read("GET", one(204)).await, (None, text("")));
    assert_eq!(read("GET", one(304)).await, (None, text("")));
    assert_eq!(read("GET", of("2")).await, (Some(2), text("on")));
    assert_eq!(read("GET", of("3").stall()).await, (Some(3), text("one")));
    assert_eq!(
        read("GET", of("9")).await,
        (Some(9), Err(Verdict::TRANSIENT))
    );
}

#[test]
fn a_mistake_in_a_script_is_named() {
    let message = |build: fn(HttpScript) -> HttpScript| {
        let panic = catch_unwind(AssertUnwindSafe(|| build(HttpScript::new())));
        *panic.unwrap_err().downcast::<String>().unwrap()
    };
    assert!(message(|it| it.respond(42)).starts_with("42 is not an HTTP status"));
    assert!(message(|it| it.body("")).starts_with("`body` changes the step before it"));
    assert!(message(|it| it.hang().cut()).starts_with("`cut` is for a response"));
    assert!(message(|it| it.respond(200).header("a b", "")).starts_with("\"a b\" is not"));
    assert!(message(|it| it.respond(200).header("a", "\r\n")).contains("control character"));
    assert!(message(|it| it.respond(200).header("Content-Length", "x")).contains("a number"));
    assert!(message(|it| it.respond(200).stall().body("")).contains("never be played"));
}
