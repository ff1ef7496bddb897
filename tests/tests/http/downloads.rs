//! Downloads that resume.

use std::error::Error;
use std::future::ready;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{io, iter};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use nresilience::http::{RequestOptions, Resilience, ResponseExt};
use nresilience::reqwest::{ClientWithMiddleware, RequestBuilderExt};
use nresilience::{Classify, Limiter, Policy, Verdict};
use tokio::time::{Instant, sleep};

use crate::support::*;

const URL: &str = "http://files.test/";
const TEXT: &str = "abcdefghijklmnopqrstuvwxyz";
const TAG: (&str, &str) = ("etag", "\"1\"");

/// What the server does with one request.
#[derive(Clone, Copy)]
enum Act {
    /// Sends this many bytes, and then the connection fails.
    Cut(usize),
    Stall(usize),
    /// Answers with a range of only this length.
    Short(usize),
    Whole,
    Status(u16),
    /// Has another version, and so sends all of it.
    Replaced,
}

use Act::*;

/// A file server in memory. It repeats its last act.
struct Files {
    client: ClientWithMiddleware,
    seen: Arc<Mutex<Vec<(Duration, String)>>>,
}

impl Files {
    fn new(resilience: Resilience, acts: &[Act]) -> Self {
        Self::with(resilience, &[TAG, ("content-length", "26")], acts)
    }

    fn with(resilience: Resilience, headers: Headers<'static>, acts: &[Act]) -> Self {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let (log, acts, began) = (seen.clone(), acts.to_vec(), Instant::now());
        let client = in_memory(resilience, move |request| {
            let range = request
                .headers()
                .get("range")
                .map_or("", |range| range.to_str().unwrap());
            let mut log = log.lock().unwrap();
            let act = acts[log.len().min(acts.len() - 1)];
            log.push((began.elapsed(), range.to_owned()));
            ready(answer(act, range, headers))
        });
        Self { client, seen }
    }

    async fn text(&self) -> reqwest::Result<String> {
        self.client.get(URL).download().await.unwrap().text().await
    }

    fn ranges(&self) -> Vec<String> {
        self.seen
            .lock()
            .unwrap()
            .iter()
            .map(|(_, range)| range.clone())
            .collect()
    }

    fn arrival(&self, index: usize) -> Duration {
        self.seen.lock().unwrap()[index].0
    }
}

fn answer(act: Act, range: &str, headers: Headers<'_>) -> http::Response<reqwest::Body> {
    let (mut head, mut text) = (response(200, headers), TEXT);
    if let Some((first, last)) = range
        .strip_prefix("bytes=")
        .and_then(|it| it.split_once('-'))
    {
        let (first, last) = (first.parse().unwrap(), last.parse().unwrap_or(25));
        let last = if let Short(length) = act {
            last.min(first + length - 1)
        } else {
            last
        };
        text = &TEXT[first..last + 1];
        let (status, range) = match text {
            "" => (416, "bytes */26".to_owned()),
            _ => (206, format!("bytes {first}-{last}/26")),
        };
        head = response(
            status,
            &[
                headers[0],
                ("content-range", &range),
                ("content-length", &text.len().to_string()),
            ],
        );
    }
    let start = |length: usize| {
        stream::iter([io::Result::Ok(Bytes::from(&text[..length.min(text.len())]))])
    };
    let reset = stream::iter([Err(io::ErrorKind::ConnectionReset.into())]);
    match act {
        Cut(length) => head.map(|_| reqwest::Body::wrap_stream(start(length).chain(reset))),
        Stall(length) => {
            head.map(|_| reqwest::Body::wrap_stream(start(length).chain(stream::pending())))
        }
        Short(_) | Whole => head.map(|_| text.into()),
        Status(status) => response(status, &[]).map(Into::into),
        Replaced => response(200, &[("etag", "\"2\"")]).map(|_| TEXT.to_uppercase().into()),
    }
}

fn causes(error: &dyn Error) -> String {
    iter::successors(Some(error), |&link| link.source())
        .map(|link| format!("{link}. "))
        .collect()
}

#[tokio::test(start_paused = true)]
async fn it_resumes_for_as_long_as_it_makes_progress_and_opens_no_breaker() {
    let files = Files::new(Resilience::new().limit(Limiter::concurrency(1)), &[Cut(1)]);
    assert_eq!(files.text().await.unwrap(), TEXT);
    let rest = (1..26).map(|offset| format!("bytes={offset}-"));
    // The last cut comes exactly at the end, and needs no request.
    assert_eq!(
        files.ranges(),
        Vec::from_iter(iter::once(String::new()).chain(rest))
    );
    assert!((1..26).all(|index| {
        (ms(100)..=ms(200)).contains(&(files.arrival(index) - files.arrival(index - 1)))
    }));
}

#[tokio::test(start_paused = true)]
async fn a_thousand_downloads_that_are_cut_at_once_all_finish() {
    let mut acts = vec![Cut(5); 1000];
    acts.push(Whole);
    let files = Files::new(Resilience::new(), &acts);
    let texts = futures_util::future::join_all((0..1000).map(|_| files.text())).await;
    assert!(texts.into_iter().all(|text| text.unwrap() == TEXT));
    assert_eq!(files.ranges().len(), 2000);
}

#[tokio::test(start_paused = true)]
async fn a_stall_is_a_cut_with_or_without_a_length() {
    for (policy, headers, stall) in [
        (Policy::http(), &[TAG, ("content-length", "26")][..], 10),
        (Policy::http(), &[TAG], 10),
        (Policy::http().idle_timeout(secs(3)), &[TAG], 3),
        (
            Policy::builder()
                .deadline(Duration::MAX)
                .attempt_timeout(Duration::MAX),
            &[TAG],
            60,
        ),
    ] {
        let files = Files::with(under(policy), headers, &[Stall(5), Whole]);
        assert_eq!(files.text().await.unwrap(), TEXT);
        assert_eq!(files.arrival(1).as_secs(), stall);
    }
}

#[tokio::test(start_paused = true)]
async fn under_the_long_presets_it_outlasts_an_outage_and_a_stall_before_any_byte() {
    for policy in [Policy::batch(), Policy::forever()] {
        let mut acts = vec![Cut(5), Stall(0)];
        acts.extend([Status(503); 15]);
        acts.push(Whole);
        let files = Files::new(under(policy), &acts);
        assert_eq!(files.text().await.unwrap(), TEXT);
        assert_eq!(files.ranges().len(), 18);
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_reader_is_no_stall() {
    let files = Files::new(Resilience::new(), &[Cut(5), Whole]);
    let mut response = files.client.get(URL).download().await.unwrap();
    for (chunk, left) in [(&TEXT[..5], 21), (&TEXT[5..], 0)] {
        sleep(secs(3600)).await;
        assert_eq!(response.chunk().await.unwrap().unwrap(), chunk);
        assert_eq!(response.content_length(), Some(left));
    }
    assert_eq!(response.chunk().await.unwrap(), None);
}

#[tokio::test(start_paused = true)]
async fn a_reopening_is_retried_for_long_enough_to_outlast_a_restart() {
    let files = Files::new(
        Resilience::new(),
        &[Cut(0), Cut(5), Status(502), Cut(0), Whole],
    );
    assert_eq!(files.text().await.unwrap(), TEXT);
    assert_eq!(files.ranges(), ["", "", "bytes=5-", "bytes=5-", "bytes=5-"]);
    assert!((ms(1500)..=ms(3002)).contains(&(files.arrival(4) - files.arrival(2))));
}

#[tokio::test(start_paused = true)]
async fn a_reopening_that_fails_for_good_ends_the_body_with_its_verdict() {
    for (act, requests, verdict, cause) in [
        (Cut(0), 4, Verdict::TRANSIENT, "could not be reopened"),
        (Status(503), 4, Verdict::TRANSIENT, "503"),
        (Status(404), 2, Verdict::PERMANENT, "404"),
        (Replaced, 2, Verdict::TRANSIENT, "the resource has changed"),
    ] {
        let files = Files::new(Resilience::new(), &[Cut(5), act]);
        let mut response = files.client.get(URL).download().await.unwrap();
        assert_eq!(response.chunk().await.unwrap().unwrap(), TEXT[..5]);
        let error = response.chunk().await.unwrap_err();
        assert!(causes(&error).contains(cause), "{error:?}");
        assert_eq!(
            (files.ranges().len(), error.verdict()),
            (requests, verdict),
            "{cause}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn without_a_strong_validator_a_cut_is_final() {
    let files = Files::with(Resilience::new(), &[("etag", "W/\"1\"")], &[Cut(5), Whole]);
    assert!(causes(&files.text().await.unwrap_err()).contains("no strong `ETag`"));
    assert_eq!(files.ranges(), [""]);
    assert_eq!(files.text().await.unwrap(), TEXT);
}

#[tokio::test(start_paused = true)]
async fn a_cut_after_the_last_byte_of_an_unknown_length_is_the_end() {
    let files = Files::with(Resilience::new(), &[TAG], &[Cut(26), Whole]);
    assert_eq!(files.text().await.unwrap(), TEXT);
    assert_eq!(files.ranges(), ["", "bytes=26-"]);
}

#[tokio::test(start_paused = true)]
async fn the_callers_own_range_is_kept_and_a_short_answer_is_followed_up() {
    let files = Files::new(Resilience::new(), &[Cut(2), Short(3), Whole]);
    let request = files.client.get(URL).header("range", "bytes=10-19");
    let response = request.download().await.unwrap();
    assert_eq!(
        (response.status().as_u16(), response.content_length()),
        (206, Some(10))
    );
    assert_eq!(response.text().await.unwrap(), TEXT[10..20]);
    assert_eq!(
        files.ranges(),
        ["bytes=10-19", "bytes=12-19", "bytes=15-19"]
    );
}

#[tokio::test(start_paused = true)]
async fn the_requests_own_timeout_is_for_the_whole_download() {
    let files = Files::new(Resilience::new(), &[Cut(1)]);
    let began = Instant::now();
    let response = files
        .client
        .get(URL)
        .timeout(secs(1))
        .download()
        .await
        .unwrap();
    assert!(response.text().await.is_err());
    assert!((ms(800)..=secs(1)).contains(&began.elapsed()));
}

#[tokio::test(start_paused = true)]
async fn a_request_that_may_be_sent_only_once_does_not_resume() {
    let new = RequestOptions::new;
    for options in [
        new().one_attempt(),
        new().repeatable(false),
        new().policy(quick().attempts(1).build()),
    ] {
        let files = Files::new(Resilience::new(), &[Cut(5), Whole]);
        let response = files
            .client
            .get(URL)
            .with_extension(options)
            .download()
            .await
            .unwrap();
        assert!(response.text().await.is_err());
        assert_eq!(files.ranges(), [""]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_download_that_is_dropped_frees_its_permit_and_asks_for_nothing_more() {
    let limiter = Arc::new(Limiter::concurrency(1));
    let files = Files::new(Resilience::new().limit(limiter.clone()), &[Stall(5)]);
    assert!(tokio::time::timeout(secs(15), files.text()).await.is_err());
    sleep(secs(100)).await;
    assert_eq!((limiter.in_use(), files.ranges().len()), (0, 2));
}

#[tokio::test(start_paused = true)]
async fn only_a_get_is_downloaded_and_a_failure_comes_back_as_a_response() {
    let files = Files::new(Resilience::new(), &[Status(404)]);
    let error = files.client.post(URL).download().await.unwrap_err();
    assert_eq!(
        error.to_string(),
        "`download` takes only a GET, and this is a POST"
    );
    assert_eq!(
        (error.verdict(), files.ranges().len()),
        (Verdict::PERMANENT, 0)
    );
    let response = tokio::spawn(files.client.get(URL).download())
        .await
        .unwrap();
    assert_eq!(
        response.unwrap().ensure_success().unwrap_err().status(),
        404
    );
}

#[tokio::test]
async fn on_the_wire_a_redirect_is_followed_anew_but_not_to_another_resource() {
    const MODIFIED: &str = "Mon, 01 Jan 2024 00:00:00 GMT";
    for (second, expected) in [("/v1?signature=2", Some("0123456789")), ("/v2", None)] {
        let server = Server::start(move |index, _| match index {
            0 => Reply::with(302, &[("location", "/v1?signature=1")], ""),
            1 => Reply::Close(format!(
                "HTTP/1.1 200 \r\ndate: Tue, 02 Jan 2024 00:00:00 GMT\r\nlast-modified: {MODIFIED}\r\ncontent-length: 10\r\n\r\n0123"
            )),
            2 => Reply::with(302, &[("location", second)], ""),
            _ => Reply::with(206, &[("last-modified", MODIFIED), ("content-range", "bytes 4-9/10")], "456789"),
        })
        .await;
        let response = client(Resilience::new())
            .get(&server.url)
            .download()
            .await
            .unwrap();
        assert_eq!(response.url().path(), "/v1");
        assert_eq!(response.text().await.ok().as_deref(), expected);
        assert_eq!(server.seen()[2].uri(), "/");
        assert_eq!(server.header("if-range")[3].as_deref(), Some(MODIFIED));
        assert_eq!(
            server.header("accept-encoding"),
            vec![Some("identity".into()); 4]
        );
    }
}

#[cfg(feature = "testing")]
#[tokio::test(start_paused = true)]
async fn after_a_drain_a_cut_is_final() {
    nresilience::testing::Sandbox::start();
    let (files, began) = (
        Files::new(Resilience::new(), &[Cut(5), Whole]),
        Instant::now(),
    );
    let draining = async {
        sleep(ms(50)).await;
        nresilience::drain(secs(60));
    };
    let (text, ()) = tokio::join!(files.text(), draining);
    assert!(causes(&text.unwrap_err()).contains("connection reset"));
    assert_eq!((files.ranges().len(), began.elapsed()), (1, ms(50)));
}

#[tokio::test(start_paused = true)]
async fn one_with_no_length_and_no_validator_may_be_silent_before_its_first_byte() {
    for resilience in [Resilience::new(), Resilience::new().classify(|_| None)] {
        let client = in_memory(resilience, |_| {
            ready(http::Response::new(paced([(600, 5)])))
        });
        let began = Instant::now();
        let response = client.get(URL).download().await.unwrap();
        assert!(began.elapsed() <= secs(4));
        assert_eq!(response.bytes().await.unwrap().len(), 5 << 10);
        assert_eq!(began.elapsed(), secs(600));
    }
}

#[tokio::test(start_paused = true)]
async fn the_error_of_a_final_cut_does_not_repeat_reqwests_message() {
    let error = Files::new(Resilience::new(), &[Cut(5), Replaced])
        .text()
        .await
        .unwrap_err();
    let text = format!("{:#}", anyhow::Error::new(error));
    let (_, cut) = text.rsplit_once("cannot resume").unwrap();
    assert_eq!(
        cut.matches("request or response body error").count(),
        1,
        "{text}"
    );
}
