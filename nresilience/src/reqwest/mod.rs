//! A reqwest client that retries, and reqwest's responses and errors as verdicts.
//!
//! ```no_run
//! use nresilience::http::ResponseExt;
//! use reqwest::{Client, redirect};
//!
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let client = nresilience::reqwest::build_client(Client::builder(), redirect::Policy::default())?;
//! let response = client.get("https://example.com/stock").send().await?;
//! println!("{}", response.ensure_success()?.text().await?);
//! # Ok(()) }
//! ```
//!
//! [`Resilience`] has the settings and the rules. It is a `reqwest-middleware`
//! middleware, so it can also be one of several: those added after it run for
//! each attempt.

mod classify;
mod download;
mod held_body;
mod messages;
mod middleware;
mod redirect;

pub use download::RequestBuilderExt;
#[cfg(feature = "testing")]
pub(crate) use middleware::error_of;
pub use redirect::report_redirects;
pub use reqwest_middleware::{self, ClientWithMiddleware, Error as MiddlewareError};

use crate::http::Resilience;

/// Builds a client behind the middleware, with the `"http"` preset.
///
/// `redirects` replaces the builder's own redirect policy, which cannot be read.
/// `Policy::default()` is reqwest's default. The client sees each redirect, so it can
/// resend any write that is proved not to have been carried out.
///
/// The result remembers how each host has fared, so keep it and clone it.
///
/// # Errors
///
/// If reqwest cannot build the client.
pub fn build_client(
    builder: reqwest::ClientBuilder,
    redirects: reqwest::redirect::Policy,
) -> reqwest::Result<ClientWithMiddleware> {
    build_client_with(builder, redirects, Resilience::new())
}

/// As [`build_client`], with settings of your own.
///
/// # Errors
///
/// If reqwest cannot build the client.
pub fn build_client_with(
    builder: reqwest::ClientBuilder,
    redirects: reqwest::redirect::Policy,
    resilience: Resilience,
) -> reqwest::Result<ClientWithMiddleware> {
    let client = builder.redirect(report_redirects(redirects)).build()?;
    Ok(client_with(client, resilience.redirects_are_reported()))
}

/// A client that is already built, behind the middleware, with the `"http"` preset.
///
/// Its redirects cannot be seen, so the only write that it resends after a 429 or a failed
/// connect is a POST with a body in memory. Prefer [`build_client`].
///
/// The result remembers how each host has fared, so keep it and clone it.
pub fn client(client: reqwest::Client) -> ClientWithMiddleware {
    client_with(client, Resilience::new())
}

/// As [`client`], with settings of your own.
pub fn client_with(client: reqwest::Client, mut resilience: Resilience) -> ClientWithMiddleware {
    resilience.ends_the_chain = true;
    #[cfg(feature = "reqwest-multipart")]
    {
        resilience.form_encoder = Some(client.clone());
    }
    reqwest_middleware::ClientBuilder::new(client)
        .with(resilience)
        .build()
}

mod sealed {
    pub trait Sealed {}

    impl Sealed for super::MiddlewareError {}
    impl Sealed for reqwest_middleware::RequestBuilder {}
}

/// A method of the client's [`MiddlewareError`].
pub trait ErrorExt: sealed::Sealed {
    /// The timeout, refusal or rejection, if the last attempt has no error of its
    /// own. The error's own `is_timeout` knows only of reqwest's timeouts, the
    /// request's own `.timeout(..)` among them.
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
