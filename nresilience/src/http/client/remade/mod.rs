//! The body of a request, made anew for each attempt.

mod file;
#[cfg(feature = "reqwest-multipart")]
mod form;
mod source;

use std::error::Error as StdError;
use std::fmt;
use std::pin::Pin;

use bytes::Bytes;
use http::HeaderMap;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
pub use source::BodySource;

use super::{Body, BoxBody, Outgoing, Resilience};
use crate::classify::erased;
use crate::http::transport::{BoxError, TransportError};
use crate::{Classify, Verdict};

pub(super) type Maker = dyn for<'a> Fn(&'a Resilience) -> Making<'a> + Send + Sync;

type Making<'a> = Pin<Box<dyn Future<Output = Result<Made, BoxError>> + Send + 'a>>;

/// What a request sends.
pub(crate) enum Content {
    Memory(Bytes),
    Stream(BoxBody),
}

/// The body for one attempt.
pub struct Made {
    content: Content,
    /// The headers that describe a form.
    headers: HeaderMap,
}

impl Made {
    fn new(content: Content) -> Self {
        let headers = HeaderMap::new();
        Self { content, headers }
    }

    /// One that is in memory stays so, since only that can follow a redirect.
    fn of(
        body: impl http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    ) -> Self {
        Self::new(Body::of_request(BoxBody::new(body)).into_content())
    }

    pub(super) fn put_in(self, request: &mut impl Outgoing) {
        if !self.headers.is_empty() {
            for name in [CONTENT_TYPE, CONTENT_LENGTH] {
                request.headers_mut().remove(&name);
                if let Some(value) = self.headers.get(&name) {
                    drop(request.headers_mut().try_insert(name, value.clone()));
                }
            }
        }
        request.set_body(self.content);
    }
}

pub(super) async fn make(maker: &Maker, client: &Resilience) -> Result<Box<Made>, TransportError> {
    let made = maker(client).await.map(Box::new);
    made.map_err(|cause| TransportError::new(NotMade(cause)))
}

#[derive(Debug)]
struct NotMade(BoxError);

impl fmt::Display for NotMade {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the body of the request could not be made: {}", self.0)
    }
}

impl StdError for NotMade {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(&*self.0)
    }
}

impl Classify for NotMade {
    fn verdict(&self) -> Verdict {
        match erased::verdict(&*self.0) {
            verdict if verdict.is_unclassified() => Verdict::PERMANENT,
            verdict => verdict,
        }
    }
}

crate::register_error!(NotMade);
