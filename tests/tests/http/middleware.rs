//! State for each host, limiters, outbound headers, and the rest of a chain.

use http::{Extensions, HeaderName};
use nresilience::http::{Resilience, ResponseExt};
use nresilience::reqwest::ErrorExt;
use nresilience::{
    Backoff, Breaker, BreakerState, Criticality, Deadline, ErrorKind, Jitter, Limiter, Policy,
};
use reqwest_middleware::{ClientBuilder, Middleware, Next};

use crate::support::*;

#[tokio::test]
async fn the_ready_client_retries_and_leaves_the_response_as_it_was() {
    let ok = Reply::with(200, &[("etag", "7")], "12 bolts");
    let server = Server::replying([Reply::status(503), ok]).await;
    let client = nresilience::reqwest::client(bare());
    let url = format!("{}/stock?item=bolts", server.url);
    for attempts in [2, 1] {
        let response = client.get(&url).send().await.unwrap();
        assert_eq!(response.attempt_count(), attempts);
        assert_eq!(response.url().as_str(), url);
        assert_eq!(response.headers()["etag"], "7");
        assert_eq!(response.content_length(), Some(8));
        assert_eq!(
            format!("http://{}", response.remote_addr().unwrap()),
            server.url
        );
        assert_eq!(response.text().await.unwrap(), "12 bolts");
    }
    assert_eq!(server.header("x-criticality"), [None, None, None]);
    assert_eq!(server.header("x-deadline-ms"), [None, None, None]);
}

#[tokio::test]
async fn a_final_503_comes_back_with_its_body() {
    let server = Server::replying([Reply::with(503, &[], "back soon")]).await;
    let response = client(under(quick()))
        .get(&server.url)
        .send()
        .await
        .unwrap();
    assert_eq!(
        (response.status().as_u16(), response.attempt_count()),
        (503, 3)
    );
    assert_eq!(response.text().await.unwrap(), "back soon");
}

#[tokio::test]
async fn a_breaker_opens_for_one_port_only_and_events_name_no_more_than_that() {
    let sick = Server::replying([Reply::hang_up()]).await;
    let well = Server::replying([Reply::status(200)]).await;
    let breaker = Breaker::new().consecutive_failures(3);
    let (policy, events) = overheard(quick().breaker(breaker));
    let client = client(Resilience::new().policy(policy));
    let url = sick.url.replace("//", "//ann:hush@") + "/hush?hush";

    assert!(
        client
            .get(&url)
            .send()
            .await
            .unwrap_err()
            .library_error()
            .is_none()
    );
    let rejection = client.get(&url).send().await.unwrap_err();
    assert_eq!(
        rejection.library_error().unwrap().kind(),
        ErrorKind::BreakerOpen
    );
    assert_eq!(sick.count(), 3);
    assert_eq!(client.get(&well.url).send().await.unwrap().status(), 200);

    let events = events.lock().unwrap().join("\n");
    assert!(
        events.contains(&format!("{:?}", &sick.url["http://".len()..])),
        "{events}"
    );
    assert!(!events.contains("hush"), "{events}");
}

#[tokio::test(start_paused = true)]
async fn a_host_is_one_however_it_is_spelled() {
    static API: Policy = quick()
        .breaker(Breaker::new().consecutive_failures(3))
        .build();
    let fake = Fake::new(Resilience::new().policy(&API), |_| response(500, &[]));
    let long = "a".repeat(200);
    for url in [
        "https://api.test/a",
        "http://api.test/",
        &format!("http://{long}/"),
    ] {
        fake.send(get(url)).await.unwrap();
    }
    fake.send(get("https://ann@API.test:443/b"))
        .await
        .unwrap_err();
    assert_eq!(API.key_count(), 3);
    for host in ["api.test:443", "api.test:80", &format!("{long}:80")] {
        assert_eq!(
            API.status_of(host).unwrap().breaker(),
            Some(BreakerState::Open)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_hosts_is_bounded() {
    static API: Policy = quick().build();
    let fake = Fake::new(Resilience::new().policy(&API), |_| response(200, &[]));
    for host in 0..5000 {
        fake.send(get(&format!("http://{host}.test/")))
            .await
            .unwrap();
    }
    assert_eq!(API.key_count(), 1024);
}

#[tokio::test(start_paused = true)]
async fn a_retry_waits_out_a_pushback_longer_than_the_backoffs_cap() {
    let script = |index| response([429, 200][index], &[("retry-after", "60")]);
    let fake = Fake::new(under(Policy::http().deadline(secs(300))), script);
    fake.get().await.unwrap();
    assert_eq!(fake.arrivals(), [0, 60_000]);

    let fake = Fake::new(Resilience::new(), script);
    assert_eq!(
        fake.get().await.unwrap().status(),
        429,
        "it does not fit in 30 s"
    );
}

#[tokio::test(start_paused = true)]
async fn each_attempt_takes_a_permit_of_each_limiter() {
    static RATE: Limiter = Limiter::per_second(1).queue(1);
    static WINDOW: Limiter = Limiter::per_window(100, secs(60));
    let resilience = under(quick()).limit(&RATE).limit(&WINDOW).limit(&RATE);
    let fake = Fake::new(resilience, |_| response(503, &[]));
    fake.get().await.unwrap();
    assert_eq!(fake.arrivals(), [0, 1000, 2000]);
    assert_eq!(WINDOW.in_use(), 3);
}

#[tokio::test(start_paused = true)]
async fn each_attempt_sends_its_own_bound_and_the_same_criticality() {
    let backoff = Backoff::new().transient_base(secs(1)).jitter(Jitter::None);
    let policy = Policy::http()
        .deadline(secs(5))
        .attempt_timeout(secs(3))
        .backoff(backoff);
    let resilience = under(policy).send_criticality().send_deadline();
    let fake = Fake::slow(resilience, |_, _| (ms(250), response(503, &[])));
    let request = get("http://api.test/").header("x-criticality", "stale");
    Criticality::Sheddable
        .scope(fake.send(request))
        .await
        .unwrap();
    assert_eq!(fake.header("x-deadline-ms"), ["3000", "3000", "1500"]);
    assert_eq!(
        fake.header("x-criticality"),
        vec![Criticality::Sheddable.to_string(); 3]
    );
}

#[tokio::test(start_paused = true)]
async fn the_headers_can_be_renamed_and_no_bound_sends_none() {
    let policy = quick()
        .deadline(std::time::Duration::MAX)
        .ambient_deadline(true);
    let resilience = under(policy)
        .send_criticality_as(HeaderName::from_static("tier"))
        .send_deadline_as(HeaderName::from_static("time-left"));
    let fake = Fake::new(resilience, |_| response(200, &[]));
    fake.get().await.unwrap();
    Deadline::after(ms(750)).scope(fake.get()).await.unwrap();
    assert_eq!(fake.header("time-left"), ["-", "750"]);
    assert_eq!(
        fake.header("tier"),
        vec![Criticality::Critical.to_string(); 2]
    );
    assert_eq!(fake.header("x-criticality"), ["-", "-"]);
}

/// Counts its runs in an extension, and sends the count.
struct Numbering;

#[async_trait::async_trait]
impl Middleware for Numbering {
    async fn handle(
        &self,
        mut request: reqwest::Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> reqwest_middleware::Result<reqwest::Response> {
        let number = extensions.get_or_insert(0_u32);
        *number += 1;
        request.headers_mut().append("number", (*number).into());
        next.run(request, extensions).await
    }
}

#[tokio::test]
async fn a_later_middleware_runs_for_each_attempt_and_keeps_its_extensions() {
    let server = Server::replying([Reply::status(503)]).await;
    let client = ClientBuilder::new(bare())
        .with(under(quick()))
        .with(Numbering)
        .build();
    let (request, mut extensions) = (client.get(&server.url).build().unwrap(), Extensions::new());
    extensions.insert(10_u32);
    client
        .execute_with_extensions(request, &mut extensions)
        .await
        .unwrap();
    assert_eq!(
        server.header("number"),
        ["11", "12", "13"].map(|n| Some(n.into()))
    );
    assert_eq!(extensions.get(), Some(&13_u32));
}

/// Answers in place of the network.
struct Canned;

#[async_trait::async_trait]
impl Middleware for Canned {
    async fn handle(
        &self,
        _: reqwest::Request,
        _: &mut Extensions,
        _: Next<'_>,
    ) -> reqwest_middleware::Result<reqwest::Response> {
        Ok(http::Response::new("12 bolts").into())
    }
}

#[test]
fn a_request_that_succeeds_at_once_allocates_little() {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    let allocations = |builder: ClientBuilder| {
        let client = builder.with(Canned).build();
        let fetch = || {
            let body = async {
                client
                    .get("http://api.test/")
                    .send()
                    .await
                    .unwrap()
                    .bytes()
                    .await
            };
            assert_eq!(runtime.block_on(body).unwrap(), "12 bolts");
        };
        fetch();
        allocation_counter::measure(fetch)
    };
    let without = allocations(ClientBuilder::new(bare()));
    let with = allocations(ClientBuilder::new(bare()).with(Resilience::new()));
    let added = (
        with.count_total - without.count_total,
        with.bytes_total - without.bytes_total,
    );
    assert!(added.0 <= 12 && added.1 <= 2048, "{added:?}");
}

#[test]
fn features_give_requests_their_json_query_and_form() {
    let post = || nresilience::reqwest::client(reqwest::Client::new()).post("http://api.test/");
    let pairs = [("size", 7)];
    let json = post().query(&pairs).json(&pairs).build().unwrap();
    assert_eq!(json.url().query(), Some("size=7"));
    assert_eq!(json.body().unwrap().as_bytes().unwrap(), br#"[["size",7]]"#);
    let form = post().form(&pairs).build().unwrap();
    assert_eq!(form.body().unwrap().as_bytes().unwrap(), b"size=7");
}
