//! The client that the reqwest middleware and the tower layer share.

#[cfg_attr(
    not(feature = "tower"),
    expect(unreachable_pub, reason = "only `tower` exports its type")
)]
mod body;
mod exchange;
mod head;
mod options;
mod quota;
mod settings;

use std::hash::{Hash, Hasher};

use bytes::Bytes;
use http::{Extensions, HeaderMap, Method, Response};

#[cfg(not(feature = "tower"))]
pub(crate) use body::Body;
#[cfg(feature = "tower")]
pub use body::Body;
pub use head::RequestHead;
pub use options::RequestOptions;
pub use settings::Resilience;

use super::transport::BoxError;
use crate::Classify;

/// The request type of a client.
pub(crate) trait Outgoing: Send + Sized {
    fn method(&self) -> &Method;
    fn host(&self) -> Option<Host<'_>>;
    fn path(&self) -> &str;
    fn query(&self) -> Option<&str>;
    fn headers(&self) -> &HeaderMap;
    fn headers_mut(&mut self) -> &mut HeaderMap;
    /// Its body, if that is all in memory.
    fn body_in_memory(&self) -> Option<&[u8]>;
    /// Whether its body is all in memory.
    fn can_replay(&self) -> bool;
    /// A copy, if it [can replay](Self::can_replay).
    fn replay(&self) -> Option<Self>;
}

/// The way to the server. Each attempt has a clone.
pub(crate) trait Transport<R>: Clone + Send {
    type Body: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + Unpin;
    type Error: Classify + Send;

    /// Shows `read` the extensions that go with `request`.
    fn read_extensions<T>(&self, request: &R, read: impl FnOnce(&Extensions) -> T) -> T;

    /// Waits until this clone can take a request.
    fn ready(&mut self) -> impl Future<Output = Result<(), Self::Error>> + Send;

    /// Sends `request`. Unless it is `repeatable`, watches for a redirect.
    /// `is_ours` says whether a host is the request's.
    fn send(
        self,
        request: R,
        repeatable: bool,
        is_ours: impl Fn(Host<'_>) -> bool + Send,
    ) -> impl Future<Output = Sent<Self::Body, Self::Error>> + Send;

    fn body_error(error: <Self::Body as http_body::Body>::Error) -> Self::Error;
}

/// What came of sending a request.
pub(crate) struct Sent<B, E> {
    pub(crate) result: Result<Response<B>, E>,
    /// Whether the result may be that of a later request, after ours was served.
    pub(crate) redirected: bool,
    /// Whether it came from another host than the one that was asked.
    pub(crate) foreign: bool,
}

/// Whose breaker, budget and quota a request uses.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Host<'a> {
    pub(crate) name: &'a str,
    pub(crate) port: u16,
}

impl Host<'_> {
    fn label(self) -> Box<str> {
        format!("{}:{}", self.name.to_ascii_lowercase(), self.port).into()
    }

    /// The label, if it fits. Every request needs it, so it does without `fmt`.
    fn write_label(self, buffer: &mut [u8]) -> Option<&str> {
        let digits = self.port.checked_ilog10().unwrap_or(0) as usize + 1;
        let label = buffer.get_mut(..self.name.len() + 1 + digits)?;
        let (name, rest) = label.split_at_mut(self.name.len());
        name.copy_from_slice(self.name.as_bytes());
        name.make_ascii_lowercase();
        rest[0] = b':';
        let mut port = self.port;
        for digit in rest[1..].iter_mut().rev() {
            (*digit, port) = (b'0' + (port % 10) as u8, port / 10);
        }
        str::from_utf8(label).ok()
    }
}

/// As its label does, so that `Policy::status_of` finds it, but without allocating.
impl Hash for Host<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let mut buffer = [0; 96];
        match self.write_label(&mut buffer) {
            Some(label) => label.hash(state),
            None => self.label().hash(state),
        }
    }
}
