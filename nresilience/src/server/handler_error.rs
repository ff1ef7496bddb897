//! The error of a handler that has no error type of its own.

use std::error::Error as StdError;
use std::fmt;
use std::sync::Arc;

use http::Response;

use super::response::Answer;
use crate::Error;
use crate::classify::erased;

/// Any error, as the result of a handler. `?` makes one.
///
/// If it holds the library's [`Error`] at any depth, it answers as that error does: 504 for a
/// timeout, and 503 for a rejection or a refusal. Anything else answers 500. The body never
/// quotes the error. The `HandlerError` is in the response's extensions, for a logging layer.
///
/// ```
/// use nresilience::server::HandlerError;
///
/// async fn count_orders() -> std::io::Result<u32> {
///     Err(nresilience::Error::refused("orders", None).into())
/// }
///
/// async fn handler() -> Result<String, HandlerError> {
///     Ok(count_orders().await?.to_string())
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let response = http::Response::<String>::from(handler().await.unwrap_err());
/// assert_eq!(response.status(), 503);
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct HandlerError {
    error: Arc<dyn StdError + Send + Sync>,
    library_error: Option<Error>,
}

impl HandlerError {
    /// The error that it was made from.
    pub fn get_ref(&self) -> &(dyn StdError + Send + Sync + 'static) {
        &*self.error
    }
}

impl<E: Into<Box<dyn StdError + Send + Sync>> + 'static> From<E> for HandlerError {
    fn from(error: E) -> Self {
        // First by its type, since anyhow and eyre hide their outermost error in a box.
        let by_type = erased::marker_in_any(&error).map(Error::from_marker);
        let error = error.into();
        Self {
            library_error: by_type.or_else(|| Error::find(&error)),
            error: error.into(),
        }
    }
}

impl fmt::Display for HandlerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl<B: From<String>> From<HandlerError> for Response<B> {
    fn from(error: HandlerError) -> Self {
        let mut response = match error.library_error.clone() {
            Some(ours) => ours.into(),
            None => Answer::Failed.response(),
        };
        response.extensions_mut().insert(error);
        response
    }
}

/// As the conversion into `http::Response`.
#[cfg(feature = "axum")]
impl axum_core::response::IntoResponse for HandlerError {
    fn into_response(self) -> axum_core::response::Response {
        self.into()
    }
}
