//! The client that the reqwest middleware and the tower layer share.

#[cfg_attr(
    not(feature = "tower"),
    expect(unreachable_pub, reason = "only `tower` exports its type")
)]
mod body;
mod exchange;
mod guard;
mod options;
mod settings;

use std::hash::{Hash, Hasher};
use std::io::{Cursor, Write};

use bytes::Bytes;
use http::{HeaderMap, Method, Response};

#[cfg(not(feature = "tower"))]
pub(crate) use body::Body;
#[cfg(feature = "tower")]
pub use body::Body;
pub use options::RequestOptions;
pub use settings::Resilience;

use super::transport::BoxError;
use crate::Classify;

/// The request type of a client.
pub(crate) trait Outgoing: Send + Sized {
    fn method(&self) -> &Method;
    fn host(&self) -> Option<Host<'_>>;
    fn path(&self) -> &str;
    fn headers(&self) -> &HeaderMap;
    fn headers_mut(&mut self) -> &mut HeaderMap;
    /// Whether its body is all in memory.
    fn can_replay(&self) -> bool;
    /// A copy, if it [can replay](Self::can_replay).
    fn replay(&self) -> Option<Self>;
}

/// The way to the server. Each attempt has a clone.
pub(crate) trait Transport<R>: Clone + Send {
    type Body: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + Unpin;
    type Error: Classify + Send;

    /// Waits until this clone can take a request.
    fn ready(&mut self) -> impl Future<Output = Result<(), Self::Error>> + Send;

    /// Sends `request`. Unless it is `repeatable`, watches for a redirect.
    fn send(
        self,
        request: R,
        repeatable: bool,
    ) -> impl Future<Output = Sent<Self::Body, Self::Error>> + Send;

    fn body_error(error: <Self::Body as http_body::Body>::Error) -> Self::Error;
}

/// What came of sending a request.
pub(crate) struct Sent<B, E> {
    pub(crate) result: Result<Response<B>, E>,
    /// Whether the result may be that of a later request, after ours was served.
    pub(crate) redirected: bool,
    /// The [hash](crate::policy::keyed::hash) of the host that answered, if it
    /// may be another than the one that was asked.
    pub(crate) answered_by: Option<u64>,
}

/// Whose breaker, budget and quota a request uses.
#[derive(Clone, Copy)]
pub(crate) struct Host<'a> {
    pub(crate) name: &'a str,
    pub(crate) port: u16,
}

impl Host<'_> {
    fn label(self) -> Box<str> {
        format!("{}:{}", self.name.to_ascii_lowercase(), self.port).into()
    }
}

/// As its label does, so that `Policy::status_of` finds it, but without allocating.
impl Hash for Host<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let mut cursor = Cursor::new([0; 128]);
        let fits = write!(cursor, "{}:{}", self.name, self.port).is_ok();
        let length = cursor.position() as usize;
        match str::from_utf8_mut(&mut cursor.get_mut()[..length]) {
            Ok(label) if fits => {
                label.make_ascii_lowercase();
                label.hash(state);
            }
            _ => self.label().hash(state),
        }
    }
}
