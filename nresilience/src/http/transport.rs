//! The verdict of an error that came instead of a response, read from its sources.

use std::error::Error as StdError;
use std::{fmt, io};

use crate::classify::erased::{self, Erased, chain};
use crate::{Classify, Verdict};

pub(crate) type BoxError = Box<dyn StdError + Send + Sync>;

/// Why a connection cannot be made, in the words of TLS backends and connectors
/// whose error types this crate must not depend on.
const HOPELESS: &[&str] = &[
    "certificate",
    "invalid URL",
    "invalid dns name",
    "proxy authentication required",
];

/// The verdict of a connect that failed with `cause`. Nothing was sent.
pub(crate) fn of_connect(cause: &Erased) -> Verdict {
    // rustls reports every failed handshake as invalid data.
    let invalid = |io: &io::Error| io.kind() == io::ErrorKind::InvalidData;
    let hopeless = chain(cause).any(|link| link.downcast_ref().is_some_and(invalid))
        || says(cause, |text| {
            HOPELESS.iter().any(|words| text.contains(words))
        });
    match hopeless {
        true => Verdict::PERMANENT,
        false => Verdict::TRANSIENT.not_carried_out(),
    }
}

/// The verdict of an exchange that hyper gave up on, if `cause` holds one.
pub(crate) fn of_exchange(cause: &Erased) -> Option<Verdict> {
    let error = chain(cause).find_map(|link| link.downcast_ref::<hyper::Error>())?;
    // With TLS 1.3 a server turns down a client's certificate after the handshake.
    let rejected = || says(error, |text| text.contains("Certificate"));
    Some(match error.is_user() || error.is_parse() || rejected() {
        true => Verdict::PERMANENT,
        false => Verdict::TRANSIENT,
    })
}

/// Whether the message of `error`, or of one of its sources, passes `test`.
fn says(error: &Erased, test: impl Fn(&str) -> bool) -> bool {
    chain(error).any(|link| test(&link.to_string()))
}

/// Writes the innermost cause that is known to quote neither a URL nor a body.
pub(crate) fn write_cause(error: &Erased, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let is_plain = |link: &&Erased| link.is::<io::Error>() || link.is::<hyper::Error>();
    match chain(error).skip(1).filter(is_plain).last() {
        Some(cause) => write!(f, ": {cause}"),
        None => Ok(()),
    }
}

/// The error of an HTTP service, or of a body, with a verdict.
///
/// It is transient, unless it holds a bad certificate or URL, a message that is
/// not HTTP, or an error that is [`Classify`](trait@Classify) and says otherwise.
#[derive(Debug)]
#[cfg_attr(
    not(feature = "tower"),
    expect(unreachable_pub, reason = "only `tower` exports it")
)]
pub struct TransportError(BoxError);

impl TransportError {
    pub(crate) fn new(error: impl Into<BoxError>) -> Self {
        let error = error.into().downcast();
        error.map_or_else(Self, |same| *same)
    }

    /// The original error, to downcast. It is also the `source()`.
    #[cfg(feature = "tower")]
    pub fn into_inner(self) -> Box<dyn StdError + Send + Sync> {
        self.0
    }
}

impl fmt::Display for TransportError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl StdError for TransportError {
    fn source(&self) -> Option<&Erased> {
        Some(&*self.0)
    }
}

impl Classify for TransportError {
    fn verdict(&self) -> Verdict {
        let cause: &Erased = &*self.0;
        // hyper-util's client goes by its message: to name its error would cost
        // every user of the feature its dependencies.
        let refused = |io: &io::Error| io.kind() == io::ErrorKind::ConnectionRefused;
        if says(cause, |text| text == "client error (Connect)")
            || chain(cause).any(|link| link.downcast_ref().is_some_and(refused))
        {
            return of_connect(cause);
        }
        if says(cause, |text| text.starts_with("client error (User")) {
            return Verdict::PERMANENT;
        }
        of_exchange(cause).unwrap_or_else(|| match erased::verdict(cause) {
            verdict if verdict.is_unclassified() => Verdict::TRANSIENT,
            verdict => verdict,
        })
    }

    fn __refusal(&self) -> Option<Verdict> {
        erased::refusal(&*self.0)
    }

    fn __text(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0)?;
        write_cause(&*self.0, f)
    }
}

crate::register_error!(TransportError);
