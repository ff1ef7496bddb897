//! A library error that reaches a handler inside another.

use std::error::Error as StdError;
use std::io;

use axum::body::{Body, to_bytes};
use axum::response::IntoResponse;
use axum::{Router, routing::get};
use nresilience::server::HandlerError;
use nresilience::{Error, ErrorKind, resilient};
use tower::ServiceExt;

use crate::errors::{SECRET, attempt_timeout, refused};
use crate::ms;

fn status(error: impl Into<HandlerError>) -> u16 {
    error.into().into_response().status().as_u16()
}

#[tokio::test(start_paused = true)]
async fn a_timeout_answers_504_from_inside_any_error() {
    #[derive(Debug, thiserror::Error)]
    #[error(transparent)]
    struct Plain(Error);

    let timeout = attempt_timeout().await;
    let error = || timeout.clone();
    let statuses = [
        status(error()),
        status(Plain(error())),
        status(io::Error::from(error())),
        status(Box::<dyn StdError + Send + Sync>::from(error())),
        status(anyhow::Error::new(error())),
        status(anyhow::Error::new(io::Error::from(error())).context("loading")),
        #[cfg(feature = "errors")]
        status(eyre::Report::new(ureq::Error::from(error()))),
        #[cfg(feature = "sql")]
        status(sqlx::Error::from(error())),
        #[cfg(feature = "sql")]
        status(anyhow::Error::new(sqlx::Error::from(error()))),
    ];
    assert_eq!(statuses, statuses.map(|_| 504));
    let found = Error::find(&Plain(error()) as &dyn StdError).unwrap();
    assert_eq!(found.to_string(), timeout.to_string());
}

#[tokio::test(start_paused = true)]
async fn a_handler_needs_only_a_question_mark() {
    #[resilient]
    async fn load() -> anyhow::Result<String> {
        std::future::pending().await
    }
    let app = Router::new().route("/", get(async || Ok::<_, HandlerError>(load().await?)));
    let response = app
        .oneshot(http::Request::new(Body::empty()))
        .await
        .unwrap();
    assert_eq!(response.status(), 504);
    let kind = response.extensions().get().map(Error::kind);
    assert_eq!(kind, Some(ErrorKind::DeadlineExceeded));
}

#[tokio::test]
async fn a_refusal_keeps_its_pushback_and_any_other_error_stays_private() {
    let refusal = anyhow::Error::new(refused(Some(ms(1500)))).context("loading");
    let response = HandlerError::from(refusal).into_response();
    assert_eq!(response.status(), 503);
    assert_eq!(response.headers()["retry-after"], "2");

    let response = HandlerError::from(io::Error::other(SECRET)).into_response();
    assert_eq!(response.status(), 500);
    let kept = response.extensions().get::<HandlerError>().unwrap();
    assert_eq!(kept.get_ref().to_string(), SECRET);
    let body = to_bytes(response.into_body(), 1000).await.unwrap();
    assert!(!String::from_utf8_lossy(&body).contains(SECRET));
}
