//! What a caller is told of a library error.

use std::time::Duration;

use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, Response, StatusCode};

use super::wire;
use crate::{Classify, Error, ErrorKind, VerdictKind};

/// An error without the names and settings that only its own process should see.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Answer {
    TimedOut,
    Overloaded,
    Unavailable,
    Failed,
}

impl Answer {
    /// The answer to `error`, and the pushback that goes with it.
    pub(crate) fn to(error: &Error) -> (Self, Option<Duration>) {
        let verdict = error.verdict();
        let answer = match (error.kind(), verdict.kind()) {
            (ErrorKind::AttemptTimeout | ErrorKind::DeadlineExceeded, _) => Self::TimedOut,
            (ErrorKind::BreakerOpen, _) | (_, VerdictKind::Transient) => Self::Unavailable,
            (_, VerdictKind::Throttled) => Self::Overloaded,
            (_, VerdictKind::Ok | VerdictKind::Permanent) => return (Self::Failed, None),
        };
        let pushback = error.retry_after().or(verdict.retry_after());
        (answer, pushback.filter(|wait| !wait.is_zero()))
    }

    /// A sentence that needs no escaping in JSON.
    pub(crate) const fn detail(self) -> &'static str {
        match self {
            Self::TimedOut => "The request could not be completed in time.",
            Self::Overloaded => "The server cannot take this request now.",
            Self::Unavailable => "A service that this request needs is unavailable.",
            Self::Failed => "The server cannot carry out this request.",
        }
    }

    /// Its status, and its sentence as a problem.
    pub(super) fn response<B: From<String>>(self) -> Response<B> {
        let status = self.status();
        let problem = format!(
            r#"{{"type":"about:blank","title":"{}","status":{},"detail":"{}"}}"#,
            status.canonical_reason().unwrap_or_default(),
            status.as_u16(),
            self.detail(),
        );
        let mut response = Response::new(problem.into());
        *response.status_mut() = status;
        response.headers_mut().insert(
            CONTENT_TYPE,
            HeaderValue::from_static("application/problem+json"),
        );
        response
    }

    const fn status(self) -> StatusCode {
        match self {
            Self::TimedOut => StatusCode::GATEWAY_TIMEOUT,
            Self::Overloaded | Self::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            Self::Failed => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }
}

/// 504 for a timeout, 503 for a rejection or a refusal, and 500 for what no
/// retry can mend.
///
/// A pushback becomes `Retry-After`, rounded up to whole seconds. The body is an
/// RFC 9457 problem that names no policy, limiter or setting. The error itself is
/// in the response's extensions, for a logging layer.
///
/// ```
/// use nresilience::Error;
/// use std::time::Duration;
///
/// let error = Error::refused("exports", Some(Duration::from_millis(200)));
/// let response = http::Response::<String>::from(error);
/// assert_eq!(response.status(), 503);
/// assert_eq!(response.headers()["retry-after"], "1");
/// ```
impl<B: From<String>> From<Error> for Response<B> {
    fn from(error: Error) -> Self {
        let (answer, pushback) = Answer::to(&error);
        let mut response = answer.response();
        if let Some(wait) = pushback {
            let seconds = wire::rounded_up(wait, Duration::from_secs(1));
            response.headers_mut().insert(RETRY_AFTER, seconds);
        }
        response.extensions_mut().insert(error);
        response
    }
}

/// As the conversion into `http::Response`.
#[cfg(feature = "axum")]
impl axum_core::response::IntoResponse for Error {
    fn into_response(self) -> axum_core::response::Response {
        self.into()
    }
}
