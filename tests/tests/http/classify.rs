//! The verdicts of responses and errors, without the middleware.

use std::error::Error;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use http::StatusCode;
use nresilience::http::{ResponseExt, StatusError};
use nresilience::{BreakerState, Classify, StopReason, Verdict, VerdictKind, resilient};

use crate::support::{Closed, Headers, Reply, Server, bare, ms, overheard, quick, response, secs};

const THROTTLED: Verdict = Verdict::throttled();
const DATE: (&str, &str) = ("date", "Sun, 06 Nov 1994 08:49:37 GMT");

fn verdict(status: u16, headers: Headers<'_>) -> Verdict {
    response(status, headers).verdict()
}

fn pushback(headers: Headers<'_>) -> Option<Duration> {
    verdict(429, headers).retry_after()
}

#[test]
fn each_status_has_a_verdict_as_a_response_and_as_an_error() {
    for status in 100..1000 {
        let expected = match status {
            429 | 529 => THROTTLED,
            508 | 511 => Verdict::PERMANENT,
            408 | 421 | 425 | 500 | 502..=504 | 506..=599 => Verdict::TRANSIENT,
            _ => Verdict::OK,
        };
        assert_eq!(verdict(status, &[]), expected, "{status}");
        assert_eq!(StatusCode::from_u16(status).unwrap().verdict(), expected);
        let as_error = response(status, &[]).ensure_success().err();
        let expected = match status {
            200..300 => None,
            _ if expected == Verdict::OK => Some(Verdict::PERMANENT),
            _ => Some(expected),
        };
        assert_eq!(as_error.map(|error| error.verdict()), expected, "{status}");
    }
}

#[test]
fn a_pushback_or_a_spent_quota_makes_a_throttle_of_some_statuses() {
    let wait = [("retry-after", "3")];
    assert_eq!(verdict(503, &wait), THROTTLED.after(secs(3)));
    assert_eq!(verdict(403, &wait), THROTTLED.after(secs(3)));
    assert_eq!(verdict(500, &wait), Verdict::TRANSIENT.after(secs(3)));
    assert_eq!(verdict(413, &wait), THROTTLED.after(secs(3)));
    assert_eq!(verdict(404, &wait), Verdict::OK);
    assert_eq!(verdict(503, &[("retry-after", "0")]), Verdict::TRANSIENT);
    assert_eq!(verdict(403, &[("x-ratelimit-remaining", "0")]), THROTTLED);
    assert_eq!(verdict(403, &[("x-ratelimit-remaining", "1")]), Verdict::OK);
}

#[test]
fn a_servers_advice_overrules_a_failed_status() {
    for name in ["x-should-retry", "stripe-should-retry"] {
        assert_eq!(verdict(409, &[(name, "true")]), Verdict::TRANSIENT);
        assert_eq!(verdict(429, &[(name, "True")]), THROTTLED);
        assert_eq!(verdict(500, &[(name, "false")]), Verdict::PERMANENT);
        assert_eq!(verdict(429, &[(name, "false")]), Verdict::PERMANENT);
        assert_eq!(verdict(404, &[(name, "false")]), Verdict::OK);
        assert_eq!(verdict(500, &[(name, "maybe")]), Verdict::TRANSIENT);
        assert_eq!(verdict(200, &[(name, "true")]), Verdict::OK);
    }
}

#[test]
fn only_some_throttles_prove_that_nothing_was_done() {
    let proving = |headers: Headers<'_>| -> Vec<u16> {
        let proves = |status: &u16| verdict(*status, headers).proves_unsent();
        (100..1000).filter(proves).collect()
    };
    assert_eq!(proving(&[]), [429, 529]);
    assert_eq!(proving(&[("retry-after", "3")]), [403, 429, 529]);
    assert_eq!(proving(&[("x-ratelimit-remaining", "0")]), [429, 529]);
    assert_eq!(proving(&[("x-should-retry", "true")]), [429, 529]);
    // The server's reason may be that it has done a part of the work.
    assert_eq!(proving(&[("x-should-retry", "false")]), [0; 0]);
}

#[tokio::test]
async fn a_server_failure_that_forbids_a_retry_counts_against_the_breaker() {
    use BreakerState::{Closed, Open};
    let headers = [("x-should-retry", "false"), ("retry-after", "1")];
    for (status, state) in [
        (500, Open),
        (503, Open),
        (504, Open),
        (529, Open),
        (408, Closed),
        (429, Closed),
        (501, Closed),
    ] {
        let policy = quick().breaker(nresilience_tests::opens_after(1)).build();
        let call = policy.run(|| async { response(status, &headers).ensure_success() });
        assert_eq!(call.await.unwrap_err().attempt_count(), 1, "{status}");
        assert_eq!(policy.status().breaker(), Some(state), "{status}");
    }
}

#[tokio::test]
async fn a_response_is_no_success_inside_an_error() {
    #[derive(Debug, thiserror::Error, Classify)]
    enum Rejected {
        #[error("a status")]
        Status(StatusCode),
        #[error("a response")]
        Response(Box<http::Response<String>>),
    }
    #[derive(Debug, Classify)]
    struct Page(http::Response<String>);

    let status = |code| Rejected::Status(StatusCode::from_u16(code).unwrap());
    assert_eq!(status(400).verdict(), Verdict::PERMANENT);
    assert_eq!(status(502).verdict(), Verdict::TRANSIENT);
    let whole = Rejected::Response(Box::new(response(400, &[])));
    assert_eq!(whole.verdict(), Verdict::PERMANENT);
    assert_eq!(anyhow::Error::new(whole).verdict(), Verdict::PERMANENT);

    // A type that is no error has its field's verdict, until it is returned as one.
    let (policy, page) = (quick().build(), || Page(response(400, &[])));
    assert_eq!(page().verdict(), Verdict::OK);
    let failure = policy.run(|| async { Err::<(), _>(page()) }).await;
    assert_eq!(failure.unwrap_err().reason(), StopReason::Permanent);
}

#[test]
fn retry_after_in_seconds() {
    let read = |value: &str| pushback(&[("retry-after", value)]);
    assert_eq!(read("0.493"), Some(ms(493)));
    assert_eq!(read("2.0"), Some(secs(2)));
    assert_eq!(read(" 120 "), Some(secs(120)));
    assert_eq!(read("9999999999"), Some(Duration::MAX));
    assert_eq!(read(&"9".repeat(400)), Some(Duration::MAX));
    let unreadable = [
        "0", "-1", "+1", "NaN", "inf", "1e999", "", ".", "1.2.3", "soon", "１",
    ];
    for value in unreadable {
        assert_eq!(read(value), None, "{value:?}");
    }
}

#[test]
fn retry_after_as_a_date_goes_by_the_servers_clock() {
    let formats = [
        "Sun, 06 Nov 1994 08:50:07 GMT",
        "Sunday, 06-Nov-94 08:50:07 GMT",
        "Sun Nov  6 08:50:07 1994",
    ];
    for date in formats {
        assert_eq!(pushback(&[DATE, ("retry-after", date)]), Some(secs(30)));
        assert_eq!(pushback(&[("retry-after", date)]), None, "it is past");
    }
    let far = [("retry-after", "Fri, 31 Dec 9999 23:59:59 GMT")];
    assert_eq!(pushback(&far), Some(Duration::MAX));
}

#[test]
fn the_most_exact_pushback_wins() {
    let all = [
        ("retry-after-ms", "250"),
        ("retry-after", "2"),
        ("ratelimit", r#""a";r=0;t=9, "b";r=0;t=7, "c";r=1;t=99"#),
    ];
    assert_eq!(pushback(&all), Some(ms(250)));
    assert_eq!(pushback(&all[1..]), Some(secs(2)));
    assert_eq!(pushback(&all[2..]), Some(secs(9)));
    assert_eq!(pushback(&[("retry-after-ms", "x"), all[1]]), Some(secs(2)));
}

#[test]
fn a_reset_in_epoch_seconds_is_not_a_wait_of_decades() {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
    let reset = (now.as_secs() + 600).to_string();
    let wait = pushback(&[("ratelimit-remaining", "0"), ("ratelimit-reset", &reset)]).unwrap();
    assert!(secs(500) < wait && wait <= secs(600), "{wait:?}");
}

#[test]
fn a_status_error_keeps_its_pushback_when_erased() {
    let error = || {
        let failed = response(503, &[("retry-after", "4")]);
        failed.ensure_success().unwrap_err()
    };
    assert_eq!(error().status(), 503);
    assert_eq!(error().retry_after(), Some(secs(4)));
    assert_eq!(
        error().to_string(),
        "the server answered 503 Service Unavailable"
    );
    let expected = THROTTLED.after(secs(4));
    assert_eq!(Box::<dyn Error>::from(error()).verdict(), expected);
    assert_eq!(
        anyhow::Error::new(error()).context("loading").verdict(),
        expected
    );
}

async fn json_error(reply: Reply) -> reqwest::Error {
    let server = Server::replying([reply]).await;
    let fetch = async {
        let response = bare().get(&server.url).send().await?.error_for_status()?;
        response.json::<Vec<u32>>().await
    };
    fetch.await.unwrap_err()
}

#[tokio::test]
async fn reqwest_errors_go_by_their_cause() {
    let cut_chunk = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n9\r\n[1,";
    for (reply, expected) in [
        (Reply::hang_up(), Verdict::TRANSIENT),
        (Reply::cut_body(), Verdict::TRANSIENT),
        (Reply::Close(cut_chunk.into()), Verdict::TRANSIENT),
        (Reply::status(502), Verdict::TRANSIENT),
        (Reply::status(429), THROTTLED),
        (Reply::status(404), Verdict::PERMANENT),
        (Reply::with(200, &[], "[1,"), Verdict::PERMANENT),
        (
            Reply::with(302, &[("location", "/")], ""),
            Verdict::PERMANENT,
        ),
        (Reply::Close("SSH-2.0\r\n\r\n".into()), Verdict::PERMANENT),
    ] {
        let error = json_error(reply).await;
        assert_eq!(error.verdict(), expected, "{error:?}");
        assert_eq!(
            anyhow::Error::new(error).context("loading").verdict(),
            expected
        );
    }

    let (closed, silent) = (Closed::port(), Server::replying([Reply::silence()]).await);
    for (request, expected) in [
        (
            bare().get(format!("{}/certificate", closed.url)),
            VerdictKind::Transient,
        ),
        (
            bare().get(&silent.url).timeout(ms(20)),
            VerdictKind::Transient,
        ),
        (bare().get("no url"), VerdictKind::Permanent),
        (
            bare().get(closed.url.replace("http", "ftp")),
            VerdictKind::Permanent,
        ),
    ] {
        assert_eq!(request.send().await.unwrap_err().verdict().kind(), expected);
    }
}

#[tokio::test]
async fn unrepeatable_work_is_retried_after_a_failed_connect_but_not_after_a_redirect_to_one() {
    let (closed, client) = (Closed::port(), bare());
    let policy = quick().repeatable_if_unsent().build();
    let failure = policy
        .run(|| client.post(&closed.url).send())
        .await
        .unwrap_err();
    assert_eq!(
        (failure.attempt_count(), failure.may_have_run()),
        (3, false)
    );

    let server = Server::replying([Reply::with(303, &[("location", &closed.url)], "")]).await;
    let failure = policy
        .run(|| client.post(&server.url).send())
        .await
        .unwrap_err();
    assert!(failure.error().unwrap().is_connect());
    assert_eq!((server.count(), failure.may_have_run()), (1, true));
}

#[derive(Debug, thiserror::Error, Classify)]
enum ApiError {
    #[error(transparent)]
    Http(#[from] reqwest::Error),
    #[error(transparent)]
    Status(#[from] StatusError),
    #[error(transparent)]
    Resilience(#[from] nresilience::Error),
}

#[tokio::test]
async fn an_annotated_function_retries_a_bare_client() {
    #[resilient(policy = "http", backoff(transient_base = "1ms"))]
    async fn numbers(client: &reqwest::Client, url: &str) -> Result<Vec<u32>, ApiError> {
        Ok(client
            .get(url)
            .send()
            .await?
            .ensure_success()?
            .json()
            .await?)
    }
    let replies = [
        Reply::status(503),
        Reply::cut_body(),
        Reply::with(200, &[], "[7]"),
    ];
    let server = Server::replying(replies).await;
    assert_eq!(numbers(&bare(), &server.url).await.unwrap(), [7]);
    assert_eq!(server.count(), 3);
}

#[tokio::test]
async fn no_event_shows_the_credentials_path_or_query_of_a_url() {
    let (closed, client) = (Closed::port(), bare());
    let url = closed.url.replace("//", "//ann:hush@") + "/hush(é)?hush=1#hush";
    let send = || client.get(&url).send();
    let (policy, events) = overheard(quick().attempts(1));
    policy.run(send).await.unwrap_err();
    let derived = || async { send().await.map_err(ApiError::from) };
    policy.run(derived).await.unwrap_err();
    let quoted = || async { Err::<(), _>(anyhow::anyhow!("é {url}, then \"{url}\"")) };
    policy.run(quoted).await.unwrap_err();
    let unescaped = || async { Err::<(), _>(anyhow::anyhow!("postgres://ann:hush/hush@db/x")) };
    policy.run(unescaped).await.unwrap_err();

    let events = events.lock().unwrap().join("\n");
    assert!(
        !events.contains("hush") && !events.contains("ann"),
        "{events}"
    );
    for kept in [
        format!(
            "error sending request for {}: Connection refused",
            closed.url
        ),
        format!("error sending request for url ({})", closed.url),
        format!(r#"é {0}, then \"{0}\""#, closed.url),
    ] {
        assert!(events.contains(&kept), "{kept} is not in {events}");
    }
}
