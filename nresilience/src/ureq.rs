//! Verdicts for ureq, a blocking HTTP client.
//!
//! With this feature `ureq::Error` is [`Classify`](trait@Classify), and an annotated function
//! can return it.
//!
//! | The error | Verdict |
//! |---|---|
//! | `StatusCode` | [that of the status](crate::http), without its headers |
//! | a failed lookup or connect, a timeout, a lost connection, a body cut short | transient |
//! | a bad URL, certificate or redirect, a message that is not HTTP, a body that does not decode | permanent |
//!
//! **Nothing proves that the work was not carried out.** ureq follows redirects, and its error
//! does not say whether it did: a 429 or a failed connect may come after the write was served.
//! For an agent that follows none, use [`without_redirects`].
//!
//! A body that is cut short inside `read_json` is known as such only with the `serde_json`
//! feature.
//!
//! ureq's error leaves out `Retry-After`. To honour it, turn off `http_status_as_error` and
//! return the response, or call [`ensure_success`](crate::http::ResponseExt::ensure_success).

use std::io;

use http::StatusCode;
use ureq::{Error, Timeout};

use crate::classify::erased::{self, Erased};
use crate::classify::io::is_failed_lookup;
use crate::error::Marker;
use crate::{Classify, Verdict};

/// The verdict of an error from an agent with `max_redirects(0)`. A 429, a 529 and a failed
/// lookup or connect then prove that the request was not carried out.
///
/// Name it in `#[classify(with = ...)]` on a variant, or, if no agent of the program
/// follows redirects, register it:
///
/// ```
/// nresilience::register_error!(ureq::Error, with = nresilience::ureq::without_redirects);
/// ```
pub fn without_redirects(error: &Error) -> Verdict {
    use io::ErrorKind::{AddrNotAvailable, ConnectionRefused};
    let unsent = Verdict::TRANSIENT.not_carried_out();
    match error {
        Error::StatusCode(code) => StatusCode::from_u16(*code)
            .map_or(Verdict::PERMANENT, |status| status.verdict().in_error()),
        Error::HostNotFound
        | Error::ConnectionFailed
        | Error::Timeout(Timeout::Resolve | Timeout::Connect) => unsent,
        Error::Timeout(_) => Verdict::TRANSIENT,
        Error::Io(io) => match io.kind() {
            ConnectionRefused | AddrNotAvailable => unsent,
            _ if is_failed_lookup(io) => unsent,
            _ => of_cause(io),
        },
        Error::ConnectProxyFailed(reason) if reason.contains(" 407/") => Verdict::PERMANENT,
        Error::ConnectProxyFailed(_) => unsent,
        Error::Other(cause) => of_cause(&**cause),
        // What its reader said is left only as text.
        #[cfg(feature = "serde_json")]
        Error::Json(json) if json.is_io() => match json.to_string() {
            text if text.starts_with("the response body is larger than") => Verdict::PERMANENT,
            text => of_decompression(&text).unwrap_or(Verdict::TRANSIENT),
        },
        _ => of_decompression(&error.to_string()).unwrap_or(Verdict::PERMANENT),
    }
}

/// The cause may be that of the request's own body, whose proof is of another request.
fn of_cause(cause: &Erased) -> Verdict {
    match erased::marker(cause) {
        Some(ours) => ours.verdict(),
        None => match erased::verdict(cause) {
            verdict if verdict.is_unclassified() => Verdict::TRANSIENT,
            verdict => verdict.without_proof(),
        },
    }
}

/// The verdict of `Decompress`, from its `message`: the variant exists only with features of
/// ureq that this crate must not turn on. It also wraps a connection that was lost.
fn of_decompression(message: &str) -> Option<Verdict> {
    let rest = (message.strip_prefix("gzip")).or_else(|| message.strip_prefix("brotli"))?;
    let cause = rest.strip_prefix(" decompression failed: ")?;
    match cause.starts_with("Peer disconnected") || cause.contains("(os error ") {
        true => Some(Verdict::TRANSIENT),
        false => Some(Verdict::PERMANENT),
    }
}

/// By the table in [`nresilience::ureq`](self).
impl Classify for Error {
    fn verdict(&self) -> Verdict {
        match self.__marker() {
            Some(ours) => ours.verdict(),
            None => without_redirects(self).without_proof(),
        }
    }

    fn as_error(&self) -> Option<&Erased> {
        Some(self)
    }

    /// It gives no `source()`.
    fn __marker(&self) -> Option<&Marker> {
        match self {
            Self::Io(error) => error.__marker(),
            Self::Other(error) => error.__marker(),
            _ => None,
        }
    }
}

crate::register_error!(Error);

/// Lets an annotated function return `ureq::Error`. The error becomes `ureq::Error::Io`, holds
/// the original as its `get_ref()`, and keeps its verdict.
impl From<crate::Error> for Error {
    fn from(error: crate::Error) -> Self {
        Self::Io(error.into())
    }
}
