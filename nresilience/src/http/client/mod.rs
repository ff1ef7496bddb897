//! The client that the reqwest middleware and the tower layer share.

#[cfg_attr(
    not(feature = "tower"),
    expect(unreachable_pub, reason = "only `tower` exports its type")
)]
mod body;
mod boxed;
mod classifier;
mod exchange;
mod head;
mod host;
mod judge;
mod limited;
mod opening;
mod options;
mod quota;
mod remade;
mod settings;
mod spans;
mod timing;
mod upload;
mod weights;

use std::time::Duration;

use bytes::Bytes;
use http::{Extensions, HeaderMap, Method, StatusCode};

#[cfg(not(feature = "tower"))]
pub(crate) use body::Body;
#[cfg(feature = "tower")]
pub use body::Body;
pub(crate) use boxed::BoxBody;
pub use classifier::ResponseView;
pub use head::RequestHead;
pub(crate) use host::Host;
#[cfg(feature = "reqwest")]
pub(crate) use opening::SentOnce;
pub(crate) use options::Opening;
pub use options::RequestOptions;
pub use remade::BodySource;
pub(crate) use remade::Content;
pub use settings::Resilience;
pub(crate) use upload::Upload;
pub use weights::Settlement;
#[cfg(feature = "tonic")]
pub(crate) use {super::wait::briefly, upload::time_for as time_to_upload};

use super::Head;
use super::transport::{BoxError, TransportError};
use crate::failure::Fault;
use crate::{Classify, Error, Verdict, VerdictKind};

/// The longest body that holds no concurrency permit while it waits to be read.
pub(crate) const SMALL_BODY: usize = 64 << 10;

/// The request type of a client.
pub(crate) trait Outgoing: Send + Sized {
    fn method(&self) -> &Method;
    fn host(&self) -> Option<Host<'_>>;
    fn path(&self) -> &str;
    fn query(&self) -> Option<&str>;
    fn headers(&self) -> &HeaderMap;
    fn headers_mut(&mut self) -> &mut HeaderMap;
    /// Its body, unless that is a stream.
    fn body_in_memory(&self) -> Option<&[u8]>;
    /// A copy, unless its body is a stream.
    fn replay(&self) -> Option<Self>;
    fn set_body(&mut self, content: Content);
    /// Makes its streaming body tell `upload` of its progress.
    fn track(&mut self, upload: Upload);

    /// The timeout that its caller gave it.
    fn timeout(&self) -> Option<Duration> {
        None
    }

    /// Replaces that timeout.
    fn set_timeout(&mut self, _: Duration) {}
}

/// The response type of a client.
pub(crate) trait Incoming: Head + Send + Sized {
    type Error: Classify + Send;
    /// The body that [`open`](Self::open) wraps.
    type Raw: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + Unpin + 'static;

    fn status(&self) -> StatusCode;
    fn headers(&self) -> &HeaderMap;
    fn extensions_mut(&mut self) -> &mut Extensions;
    /// The host that sent it, if that may be another than the one that was asked.
    fn host(&self) -> Option<Host<'_>>;
    /// The length of its body, if the body knows it.
    fn length(&self) -> Option<u64>;
    /// The same response, with a body that can be read ahead.
    fn open(self) -> http::Response<Body<Self::Raw>>;
    /// Undoes [`open`](Self::open).
    fn close(response: http::Response<Body<Self::Raw>>) -> Self;
    /// The `error` of a body, or another that is not the transport's, as that of a request.
    fn body_error(error: TransportError) -> Self::Error;
    /// Makes its body fail after `idle_timeout` without progress.
    fn with_idle_timeout(self, idle_timeout: Duration) -> Self;
}

/// The way to the server. Each attempt has a clone.
pub(crate) trait Transport<R>: Clone + Send {
    type Response: Incoming<Error = Self::Error>;
    type Error: Classify + Send;

    /// How a caller raises a preset's time bounds.
    const REMEDY: &'static str;

    /// Shows `read` the extensions that go with `request`.
    fn read_extensions<T>(&self, request: &R, read: impl FnOnce(&Extensions) -> T) -> T;

    /// Waits until this clone can take a request.
    fn ready(&mut self) -> impl Future<Output = Result<(), Self::Error>> + Send;

    /// Sends `request`, and watches a write for a redirect.
    fn send(
        &mut self,
        request: R,
        is_write: bool,
    ) -> impl Future<Output = Result<Self::Response, Self::Error>> + Send;

    /// Ends the sending that gave `result`.
    fn conclude(&mut self, result: &Result<Self::Response, Self::Error>) -> Route;

    /// `error`, which is the expiry of the request's own timeout, as its caller expects it.
    fn timed_out(_request: Option<&R>, error: Error) -> Fault<Self::Error> {
        Fault::Library(error)
    }
}

/// What is known of the way that a write took, beyond what its result says.
#[derive(Clone, Copy, Eq, PartialEq)]
pub(crate) enum Route {
    /// The result is its own. So is that of any read.
    Direct,
    /// The result may be that of a later request, after the write was served.
    MaybeRedirected,
    /// Its own connect failed, to the server or to a proxy.
    #[cfg_attr(
        not(feature = "reqwest"),
        expect(dead_code, reason = "a layer knows no more than the error")
    )]
    NeverConnected,
}

impl Route {
    /// `verdict`, with the proof that is true of the write itself.
    fn amend(self, verdict: Verdict) -> Verdict {
        match self {
            Self::MaybeRedirected => verdict.without_proof(),
            Self::NeverConnected if verdict.kind() == VerdictKind::Transient => {
                verdict.not_carried_out()
            }
            Self::NeverConnected | Self::Direct => verdict,
        }
    }
}
