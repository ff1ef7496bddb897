//! Turning a failed response into an error.

use std::fmt;
use std::time::Duration;

use http::{Extensions, HeaderMap, StatusCode};

use super::status;
use crate::{Classify, Verdict};

/// A response of either type, less its body. It seals [`ResponseExt`].
pub trait Head {
    fn __head(&self) -> (StatusCode, &HeaderMap, &Extensions);
}

impl<B> Head for http::Response<B> {
    fn __head(&self) -> (StatusCode, &HeaderMap, &Extensions) {
        (self.status(), self.headers(), self.extensions())
    }
}

/// Methods of `http::Response` and `reqwest::Response`.
pub trait ResponseExt: Head + Sized {
    /// The response if its status is 2xx.
    ///
    /// Unlike reqwest's `error_for_status`, the error remembers what the headers
    /// said, so a `Retry-After` is honoured.
    ///
    /// ```
    /// use nresilience::http::ResponseExt;
    /// use nresilience::{Classify, Verdict};
    /// use std::time::Duration;
    ///
    /// let response = http::Response::builder().status(429).header("retry-after", "7").body(())?;
    /// let error = response.ensure_success().unwrap_err();
    /// assert_eq!(error.verdict(), Verdict::throttled().after(Duration::from_secs(7)));
    /// # Ok::<(), http::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// For any other status, a redirect that was not followed included.
    fn ensure_success(self) -> Result<Self, StatusError> {
        let (status, ..) = self.__head();
        if status.is_success() {
            return Ok(self);
        }
        Err(StatusError {
            status,
            verdict: verdict(&self).in_error(),
        })
    }

    /// How many attempts the middleware or layer made to get this response, those
    /// refused in this process included. 1 if it came another way.
    fn attempt_count(&self) -> u32 {
        let (_, _, extensions) = self.__head();
        extensions.get().map_or(1, |&AttemptCount(count)| count)
    }
}

/// The extension of a response that took more than one attempt.
#[derive(Clone, Copy)]
pub(super) struct AttemptCount(pub(super) u32);

/// The extension of a response that may answer a later request than the one that was sent.
#[derive(Clone, Copy)]
pub(super) struct Redirected;

/// The verdict of `response`. After a redirect it proves nothing of the first request.
#[inline]
pub(crate) fn verdict(response: &impl Head) -> Verdict {
    let (status, headers, extensions) = response.__head();
    match status::of_response(status, headers) {
        verdict if verdict.proves_unsent() && extensions.get::<Redirected>().is_some() => {
            verdict.without_proof()
        }
        verdict => verdict,
    }
}

impl<B> ResponseExt for http::Response<B> {}

/// A response that was not a success, from [`ResponseExt::ensure_success`].
///
/// It has the verdict of the response, and is permanent where that was Ok, as for
/// a 404. It holds neither the URL nor the body, so it is safe to log.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct StatusError {
    status: StatusCode,
    verdict: Verdict,
}

impl StatusError {
    /// The status of the response.
    pub fn status(&self) -> StatusCode {
        self.status
    }

    /// How long the server asked us to wait, if the failure is worth a retry.
    pub fn retry_after(&self) -> Option<Duration> {
        self.verdict.retry_after()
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
