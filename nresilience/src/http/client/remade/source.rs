//! What the closure of `body_from` may give.

use std::future::ready;
use std::marker::PhantomData;

use bytes::Bytes;

use super::{Content, Made, Making, file};
use crate::http::Resilience;
use crate::http::transport::BoxError;

/// What the closure of [`RequestOptions::body_from`](crate::http::RequestOptions::body_from)
/// may give:
///
/// - any `http_body::Body` of `Bytes`, such as a `reqwest::Body` or a `String`;
/// - `Bytes`, a `Vec<u8>`, a `&'static str` or a `&'static [u8]`;
/// - a `File` of tokio or of `std`, which is sent from its position on, with its length;
/// - a `reqwest::multipart::Form`, with the feature `reqwest-multipart`;
/// - a `Result` or a future of any of these.
///
/// `Kind` tells these apart, and is inferred. The trait cannot be implemented elsewhere.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the body of a request",
    note = "give a body, bytes, a file or a form, or a `Result` or a future of one",
    note = "a multipart form needs the feature `reqwest-multipart` of nresilience"
)]
pub trait BodySource<Kind>: Send + 'static {
    #[doc(hidden)]
    fn __make(self, client: &Resilience) -> Making<'_>;
}

pub struct AnyBody;
pub struct Known;
pub struct Fallible<Kind>(PhantomData<Kind>);
pub struct Later<Kind>(PhantomData<Kind>);

impl<B> BodySource<AnyBody> for B
where
    B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    fn __make(self, _: &Resilience) -> Making<'_> {
        Box::pin(ready(Ok(Made::of(self))))
    }
}

macro_rules! in_memory {
    ($($bytes:ty),*) => {$(
        impl BodySource<Known> for $bytes {
            fn __make(self, _: &Resilience) -> Making<'_> {
                Box::pin(ready(Ok(Made::new(Content::Memory(self.into())))))
            }
        }
    )*};
}

in_memory!(Bytes, Vec<u8>, &'static str, &'static [u8]);

impl BodySource<Known> for tokio::fs::File {
    fn __make(self, _: &Resilience) -> Making<'_> {
        Box::pin(async { Ok(Made::new(Content::Stream(file::body(self).await?))) })
    }
}

impl BodySource<Known> for std::fs::File {
    fn __make(self, client: &Resilience) -> Making<'_> {
        tokio::fs::File::from_std(self).__make(client)
    }
}

#[cfg(feature = "reqwest-multipart")]
impl BodySource<Known> for reqwest::multipart::Form {
    fn __make(self, client: &Resilience) -> Making<'_> {
        Box::pin(ready(super::form::encode(
            self,
            client.form_encoder.as_ref(),
        )))
    }
}

impl<Kind, T, E> BodySource<Fallible<Kind>> for Result<T, E>
where
    T: BodySource<Kind>,
    E: Into<BoxError> + Send + 'static,
{
    fn __make(self, client: &Resilience) -> Making<'_> {
        match self {
            Ok(source) => source.__make(client),
            Err(error) => Box::pin(ready(Err(error.into()))),
        }
    }
}

impl<Kind, F> BodySource<Later<Kind>> for F
where
    F: Future<Output: BodySource<Kind>> + Send + 'static,
{
    fn __make(self, client: &Resilience) -> Making<'_> {
        Box::pin(async { self.await.__make(client).await })
    }
}
