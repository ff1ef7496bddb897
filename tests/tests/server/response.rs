//! Library errors as HTTP responses.

use std::time::Duration;

use axum::{Router, routing::get};
use bytes::Bytes;
use http::Response;
use http_body_util::Full;
use nresilience::{Error, ErrorKind, Verdict};
use serde_json::{Value, json};

use crate::servers::{Running, http_client};
use crate::{errors, ms};

fn retry_after<B>(response: &Response<B>) -> Option<&str> {
    response
        .headers()
        .get("retry-after")
        .map(|value| value.to_str().unwrap())
}

#[tokio::test(start_paused = true)]
async fn each_kind_has_its_status_and_leaks_nothing() {
    let open = errors::breaker_open().await;
    let rest_of_break = open.retry_after().unwrap().as_secs_f64().ceil().to_string();
    for (error, status, pushback) in [
        (errors::attempt_timeout().await, 504, None),
        (errors::deadline().await, 504, None),
        (open, 503, Some(&*rest_of_break)),
        (errors::refused(None), 503, None),
        (
            errors::not_admitted(Verdict::refused().after(ms(3000))).await,
            503,
            Some("3"),
        ),
        (
            errors::not_admitted(Verdict::throttled().after(ms(3000))).await,
            503,
            Some("3"),
        ),
        (errors::not_admitted(Verdict::TRANSIENT).await, 503, None),
        (errors::not_admitted(Verdict::PERMANENT).await, 500, None),
        (errors::overweight().await, 500, None),
    ] {
        assert!(error.to_string().contains(errors::SECRET));
        let response = Response::<String>::from(error.clone());
        assert_eq!(
            (response.status().as_u16(), retry_after(&response)),
            (status, pushback),
            "{error}"
        );
        let problem: Value = serde_json::from_str(response.body()).unwrap();
        assert_eq!(problem["status"], status);
        assert_eq!(
            problem["title"],
            response.status().canonical_reason().unwrap()
        );
        assert!(!format!("{problem} {:?}", response.headers()).contains(errors::SECRET));
        assert_eq!(
            response.extensions().get::<Error>().unwrap().kind(),
            error.kind()
        );
    }
}

#[test]
fn retry_after_is_rounded_up() {
    for (pushback, header) in [
        (Duration::ZERO, None),
        (Duration::from_nanos(1), Some("1")),
        (ms(200), Some("1")),
        (ms(1000), Some("1")),
        (ms(1001), Some("2")),
        (Duration::from_secs(3_000_000_000), Some("2147483647")),
        (Duration::MAX, Some("2147483647")),
    ] {
        let response = Response::<Full<Bytes>>::from(errors::refused(Some(pushback)));
        assert_eq!(retry_after(&response), header, "{pushback:?}");
    }
}

#[tokio::test]
async fn a_200_ms_pushback_leaves_an_axum_handler_as_one_second() {
    let refuse = || async {
        let error = Error::refused("\"\r\nSet-Cookie: a=b", Some(ms(200)));
        assert_eq!(error.kind(), ErrorKind::Refused);
        Err::<(), _>(error)
    };
    let server = Running::axum(Router::new().route("/", get(refuse))).await;
    let response = http_client().get(server.url()).send().await.unwrap();
    assert_eq!(response.status(), 503);
    assert_eq!(response.headers()["retry-after"], "1");
    assert_eq!(
        response.headers()["content-type"],
        "application/problem+json"
    );
    assert_eq!(
        response.json::<Value>().await.unwrap(),
        json!({
            "type": "about:blank",
            "title": "Service Unavailable",
            "status": 503,
            "detail": "The server cannot take this request now.",
        })
    );
}
