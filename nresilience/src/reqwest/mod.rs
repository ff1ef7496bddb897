//! A reqwest client that retries, and reqwest's responses and errors as verdicts.
//!
//! ```no_run
//! use nresilience::http::ResponseExt;
//!
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let client = nresilience::reqwest::client(reqwest::Client::new());
//! let response = client.get("https://example.com/stock").send().await?;
//! println!("{}", response.ensure_success()?.text().await?);
//! # Ok(()) }
//! ```
//!
//! [`Resilience`] has the settings and the rules. It is a `reqwest-middleware`
//! middleware, so it can also be one of several: those added after it run for
//! each attempt.

mod classify;
mod middleware;
mod redirect;

pub use reqwest_middleware::{self, ClientWithMiddleware, Error as MiddlewareError};

use crate::http::Resilience;

/// `client` behind the middleware, with the `"http"` preset.
///
/// The result remembers how each host has fared, so keep it and clone it.
pub fn client(client: reqwest::Client) -> ClientWithMiddleware {
    client_with(client, Resilience::new())
}

/// `client` behind the middleware, with settings of your own.
pub fn client_with(client: reqwest::Client, resilience: Resilience) -> ClientWithMiddleware {
    reqwest_middleware::ClientBuilder::new(client)
        .with(resilience)
        .build()
}

mod sealed {
    pub trait Sealed {}

    impl Sealed for super::MiddlewareError {}
}

/// A method of the client's [`MiddlewareError`].
pub trait ErrorExt: sealed::Sealed {
    /// The timeout, refusal or rejection, if the last attempt has no error of its
    /// own. The error's own `is_timeout` knows only of reqwest's timeouts.
    fn library_error(&self) -> Option<&crate::Error>;
}

impl ErrorExt for MiddlewareError {
    fn library_error(&self) -> Option<&crate::Error> {
        match self {
            Self::Middleware(error) => error.downcast_ref(),
            Self::Reqwest(_) => None,
        }
    }
}
