//! A response whose body resumes after a cut.
//!
//! Nothing here retries. Each opening is a request through the client, whose attempt lasts
//! until the first bytes, and a new one is made only after progress.

mod body;
mod error;
mod source;

use std::io;

use http::header::ACCEPT_ENCODING;
use http::{HeaderValue, Method};
use reqwest::Response;
use reqwest_middleware::{Error, RequestBuilder};

use self::body::Resuming;
use self::source::Source;
use crate::http::client::{Opening, SentOnce};
use crate::http::range::Remainder;

/// A method of a request of the [client](super::build_client).
pub trait RequestBuilderExt: super::sealed::Sealed {
    /// Sends a GET as `send` does, and gives a response whose body resumes after a cut or a
    /// stall, for as long as it makes progress. It asks for no compression.
    ///
    /// The rest is asked for with `Range` and `If-Range`, and that request is retried like any
    /// other. The body fails if it cannot be had, if the response has no strong validator, or
    /// if the resource has changed: bytes of two versions are never joined.
    ///
    /// ```no_run
    /// use nresilience::http::ResponseExt;
    /// use nresilience::reqwest::{ClientWithMiddleware, RequestBuilderExt};
    /// use tokio::io::AsyncWriteExt;
    ///
    /// # async fn run(client: ClientWithMiddleware) -> Result<(), Box<dyn std::error::Error>> {
    /// let request = client.get("https://example.com/backup.tar");
    /// let mut response = request.download().await?.ensure_success()?;
    /// let mut file = tokio::fs::File::create("backup.tar").await?;
    /// while let Some(chunk) = response.chunk().await? {
    ///     file.write_all(&chunk).await?;
    /// }
    /// file.flush().await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// As `send`, and if the request is not a GET or has a streaming body.
    fn download(self) -> impl Future<Output = Result<Response, Error>> + Send + 'static;
}

impl RequestBuilderExt for RequestBuilder {
    async fn download(mut self) -> Result<Response, Error> {
        let extensions = std::mem::take(self.extensions());
        let (client, request) = self.build_split();
        let mut request = request?;
        if request.method() != Method::GET {
            return Err(unfit(format!(
                "`download` takes only a GET, and this is a {}",
                request.method()
            )));
        }
        if let Ok(entry) = request.headers_mut().try_entry(ACCEPT_ENCODING) {
            drop(entry.or_try_insert(HeaderValue::from_static("identity")));
        }
        let source = Source::new(client, request, extensions);
        let response = source.open(Opening::First, Default::default()).await?;
        if !response.status().is_success() || response.extensions().get::<SentOnce>().is_some() {
            return Ok(response);
        }
        let remainder = Remainder::of(
            response.status(),
            response.headers(),
            response.content_length(),
        );
        Ok(Resuming::response(response, source, remainder))
    }
}

fn unfit(message: String) -> Error {
    Error::middleware(io::Error::new(io::ErrorKind::InvalidInput, message))
}
