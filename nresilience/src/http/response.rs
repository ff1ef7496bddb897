//! Turning a failed response into an error.

use std::future::poll_fn;
use std::pin::pin;
use std::time::Duration;

use bytes::{Buf, BufMut};
use http::{Extensions, HeaderMap, StatusCode};
use http_body::Body;

use super::wait::briefly;
use super::{StatusError, status};
use crate::Verdict;

/// How long an error waits for its body. A timeout of the attempt would lose the status.
const ERROR_BODY_WAIT: Duration = Duration::from_secs(10);

/// A response of either type, less its body. It seals [`ResponseExt`].
pub trait Head {
    type __Body;

    fn __head(&self) -> (StatusCode, &HeaderMap, &Extensions);
    fn __into_http(self) -> http::Response<Self::__Body>;
}

impl<B> Head for http::Response<B> {
    type __Body = B;

    fn __head(&self) -> (StatusCode, &HeaderMap, &Extensions) {
        (self.status(), self.headers(), self.extensions())
    }

    fn __into_http(self) -> Self {
        self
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
        let verdict = verdict(&self);
        let (head, _) = self.__into_http().into_parts();
        Err(StatusError::new(status, verdict, head.headers, Vec::new()))
    }

    /// As [`ensure_success`](Self::ensure_success), but the error keeps the first `limit`
    /// bytes of the body, where an API says what was wrong. A success is not read.
    ///
    /// ```
    /// use nresilience::http::ResponseExt;
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), http::Error> {
    /// let response = http::Response::builder().status(400).body(String::from("no such model"))?;
    /// let error = response.ensure_success_with_body(4096).await.unwrap_err();
    /// assert_eq!(error.body(), b"no such model");
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// For any status but 2xx. If the body is cut, the error has the part that came. So it has
    /// after 10 s, or half of the time that an enclosing attempt has left.
    fn ensure_success_with_body(
        self,
        limit: usize,
    ) -> impl Future<Output = Result<Self, StatusError>>
    where
        Self::__Body: Body,
    {
        async move {
            let (status, ..) = self.__head();
            if status.is_success() {
                return Ok(self);
            }
            let verdict = verdict(&self);
            let (head, body) = self.__into_http().into_parts();
            let mut bytes = Vec::new();
            briefly(ERROR_BODY_WAIT, read_into(&mut bytes, body, limit)).await;
            Err(StatusError::new(status, verdict, head.headers, bytes))
        }
    }

    /// What corrects the [weights](super::RequestOptions::weight) of its request. Take it
    /// before you read the body.
    #[cfg(any(feature = "reqwest", feature = "tower"))]
    fn settlement(&self) -> super::Settlement {
        let (_, _, extensions) = self.__head();
        extensions.get().cloned().unwrap_or_default()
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

/// The extension of a response whose verdict a client's classifier gave.
#[derive(Clone, Copy)]
pub(super) struct Overruled(pub(super) Verdict);

/// The verdict of `response`. After a redirect it proves nothing of the first request.
pub(crate) fn verdict<R: Head>(response: &R) -> Verdict {
    let (status, headers, extensions) = response.__head();
    let verdict = match extensions.get() {
        Some(&Overruled(verdict)) => verdict,
        None => status::of_response(status, headers),
    };
    // ureq follows redirects, and leaves no sign of it that generic code can read.
    let is_from_ureq = || std::any::type_name::<R::__Body>().starts_with("ureq::");
    match verdict.proves_unsent() && (extensions.get::<Redirected>().is_some() || is_from_ureq()) {
        true => verdict.without_proof(),
        false => verdict,
    }
}

/// Reads `body` until there are `limit` bytes, ends or fails.
async fn read_into(bytes: &mut Vec<u8>, body: impl Body, limit: usize) {
    let mut body = pin!(body);
    while bytes.len() < limit {
        let Some(Ok(frame)) = poll_fn(|cx| body.as_mut().poll_frame(cx)).await else {
            break;
        };
        if let Ok(data) = frame.into_data() {
            let room = limit - bytes.len();
            bytes.put(data.take(room));
        }
    }
}

impl<B> ResponseExt for http::Response<B> {}
