//! A failed response, as an error.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, StatusCode};

use crate::{Classify, Verdict};

/// A response that was not a success, from
/// [`ensure_success`](super::ResponseExt::ensure_success) or
/// [`ensure_success_with_body`](super::ResponseExt::ensure_success_with_body).
///
/// It has the verdict of the response, and is permanent where that was Ok, as for a 404.
/// It is safe to log: it holds no URL, and neither `Display` nor `Debug` shows its headers
/// or its body. Comparing two errors ignores those too.
#[derive(Clone)]
pub struct StatusError {
    status: StatusCode,
    verdict: Verdict,
    headers_and_body: Arc<(HeaderMap, Vec<u8>)>,
}

impl StatusError {
    pub(super) fn new(
        status: StatusCode,
        verdict: Verdict,
        headers: HeaderMap,
        body: Vec<u8>,
    ) -> Self {
        Self {
            status,
            verdict: verdict.in_error(),
            headers_and_body: Arc::new((headers, body)),
        }
    }

    /// The status of the response.
    pub fn status(&self) -> StatusCode {
        self.status
    }

    /// How long the server asked us to wait, if the failure is worth a retry.
    pub fn retry_after(&self) -> Option<Duration> {
        self.verdict.retry_after()
    }

    /// The headers of the response.
    pub fn headers(&self) -> &HeaderMap {
        &self.headers_and_body.0
    }

    /// What [`ensure_success_with_body`](super::ResponseExt::ensure_success_with_body) kept
    /// of the response's body. After `ensure_success` it is empty.
    pub fn body(&self) -> &[u8] {
        &self.headers_and_body.1
    }
}

impl PartialEq for StatusError {
    fn eq(&self, other: &Self) -> bool {
        (self.status, self.verdict) == (other.status, other.verdict)
    }
}

impl Eq for StatusError {}

impl fmt::Debug for StatusError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StatusError")
            .field("status", &self.status)
            .field("verdict", &self.verdict)
            .finish()
    }
}

impl fmt::Display for StatusError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the server answered ")?;
        self.status.__text(f)
    }
}

impl std::error::Error for StatusError {}

impl Classify for StatusError {
    fn verdict(&self) -> Verdict {
        self.verdict
    }

    fn __text(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

crate::register_error!(StatusError);
