//! [`Classify`] for the types of reqwest and reqwest-middleware.

use std::error::Error as _;
use std::fmt;
use std::net::{IpAddr, SocketAddr};

use http::{Extensions, HeaderMap, StatusCode};
use reqwest::{Error, Response};

use crate::classify::erased::{self, Erased};
use crate::error::Marker;
use crate::http::{Head, ResponseExt, response, status, transport};
use crate::{Classify, Verdict, VerdictKind};

impl Head for Response {
    type __Body = reqwest::Body;

    fn __head(&self) -> (StatusCode, &HeaderMap, &Extensions) {
        (self.status(), self.headers(), self.extensions())
    }

    fn __into_http(self) -> http::Response<reqwest::Body> {
        self.into()
    }
}

impl ResponseExt for Response {}

/// By its status and headers: see [`http`](crate::http).
impl Classify for Response {
    fn verdict(&self) -> Verdict {
        response::verdict(self)
    }

    fn __text(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.status().__text(f)
    }
}

/// Transient for a failed connect, a reset, a timeout and a body cut short.
/// Permanent for a bad certificate, URL or redirect, and for a complete body that
/// does not decode. An error from `error_for_status` goes by its status alone.
impl Classify for Error {
    fn verdict(&self) -> Verdict {
        if let Some(status) = self.status() {
            return status::of_response(status, &HeaderMap::new()).in_error();
        }
        let unsendable = self.is_builder() || self.is_redirect();
        let Some(cause) = self.source().filter(|_| !unsendable) else {
            return Verdict::PERMANENT;
        };
        if failed_to_connect(self) {
            let verdict = transport::of_connect(cause);
            return match verdict.kind() {
                VerdictKind::Transient if connected_elsewhere(self) => Verdict::TRANSIENT,
                _ => verdict,
            };
        }
        if self.is_timeout() {
            return Verdict::TRANSIENT;
        }
        transport::of_exchange(cause).unwrap_or_else(|| match erased::verdict(cause) {
            verdict if verdict.is_unclassified() && self.is_request() => Verdict::TRANSIENT,
            verdict if verdict.is_unclassified() => Verdict::PERMANENT,
            verdict => verdict,
        })
    }

    fn as_error(&self) -> Option<&Erased> {
        Some(self)
    }

    /// Its `Display` holds the whole URL.
    fn __text(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let message = self.to_string();
        f.write_str(message.split(" for url (").next().unwrap_or_default())?;
        if let Some(url) = self.url().filter(|url| url.has_host()) {
            write!(f, " for {}", url.origin().ascii_serialization())?;
        }
        transport::write_cause(self, f)
    }
}

/// `is_connect` alone also looks inside the error of a request's own body.
pub(super) fn failed_to_connect(error: &Error) -> bool {
    let is_body_error = |link: &Erased| link.downcast_ref().is_some_and(hyper::Error::is_user);
    error.is_connect() && !erased::chain(error).any(is_body_error)
}

/// Whether the connect that failed was to another address than the request's, so
/// that the request itself may have been served, and redirected.
///
/// reqwest gives such an error the URL of the first request. The address shows
/// only in the `Debug` of the connector's error, whose type is private.
fn connected_elsewhere(error: &Error) -> bool {
    let address = |link: &Erased| {
        let text = format!("{link:?}");
        let mut fields = text.strip_prefix("ConnectError(")?.split(", ");
        fields.nth(1)?.parse::<SocketAddr>().ok()
    };
    let Some(url) = error.url() else {
        return false;
    };
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let ip = host.parse::<IpAddr>().ok();
    match erased::chain(error).find_map(address) {
        Some(tried) => {
            url.port_or_known_default() != Some(tried.port())
                || ip.is_some_and(|ip| ip != tried.ip())
        }
        // An address needs no lookup.
        None => ip.is_some() && transport::is_failed_lookup(error),
    }
}

/// The verdict of reqwest's error, or of the outermost classified error in a middleware's.
impl Classify for reqwest_middleware::Error {
    fn verdict(&self) -> Verdict {
        match self {
            Self::Reqwest(error) => error.verdict(),
            Self::Middleware(error) => erased::verdict(error.as_ref()),
        }
    }

    fn __marker(&self) -> Option<&Marker> {
        match self {
            Self::Reqwest(error) => error.__marker(),
            Self::Middleware(error) => erased::marker(error.as_ref()),
        }
    }

    fn __text(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Reqwest(error) => error.__text(f),
            Self::Middleware(error) => match error.downcast_ref::<Error>() {
                Some(error) => error.__text(f),
                None => fmt::Display::fmt(error, f),
            },
        }
    }
}

crate::register_error!(Error);
crate::register_error!(reqwest_middleware::Error);
