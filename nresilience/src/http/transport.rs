//! The verdict of an error that came instead of a response, read from its sources.

use std::error::Error as StdError;
use std::{fmt, io};

use crate::classify::erased::{self, Erased, chain};
use crate::error::Marker;
use crate::{Classify, Verdict};

pub(crate) type BoxError = Box<dyn StdError + Send + Sync>;

/// How the messages begin that say why a connection can never be made. They come from
/// connectors and TLS backends whose error types this crate must not depend on.
///
/// Only the beginning of a message is compared, since a URL or a host may follow it.
const HOPELESS: &[&str] = &[
    // hyper-util
    "invalid URL, ",
    "tunnel error: proxy authorization required",
    // rustls
    "invalid dns name",
    "invalid peer certificate: ",
    // The TLS of macOS, and of Windows
    "The certificate was not trusted",
    "A certificate chain processed, ",
];

/// hyper-util's message for a failed lookup, whatever the resolver.
const FAILED_LOOKUP: &str = "dns error";

/// The verdict of a connect that failed with `cause`. Nothing was sent.
pub(crate) fn of_connect(cause: &Erased) -> Verdict {
    // rustls reports every failed handshake as invalid data.
    let invalid = |io: &io::Error| io.kind() == io::ErrorKind::InvalidData;
    let hopeless = chain(cause).any(|link| link.downcast_ref().is_some_and(invalid))
        || says(cause, is_hopeless);
    match hopeless && !is_failed_lookup(cause) {
        true => Verdict::PERMANENT,
        false if chain(cause).any(is_refused) => Verdict::TRANSIENT.no_timeout().not_carried_out(),
        false => Verdict::TRANSIENT.not_carried_out(),
    }
}

fn is_refused(link: &Erased) -> bool {
    (link.downcast_ref())
        .is_some_and(|io: &io::Error| io.kind() == io::ErrorKind::ConnectionRefused)
}

fn is_hopeless(message: &str) -> bool {
    // OpenSSL writes `error:code:library:function:reason:file`.
    let mut fields = message.split(':');
    (fields.next() == Some("error") && fields.nth(3) == Some("certificate verify failed"))
        || HOPELESS.iter().any(|start| message.starts_with(start))
}

/// Whether a connect failed with `cause` before it had an address.
pub(crate) fn is_failed_lookup(cause: &Erased) -> bool {
    says(cause, |text| text == FAILED_LOOKUP)
}

/// The verdict of an exchange that hyper gave up on, if `cause` holds one.
pub(crate) fn of_exchange(cause: &Erased) -> Option<Verdict> {
    let error = chain(cause).find_map(|link| link.downcast_ref::<hyper::Error>())?;
    // With TLS 1.3 a server turns down a client's certificate after the handshake.
    let is_rejection = |text: &str| {
        let alert = text.strip_prefix("received fatal alert: ");
        alert.is_some_and(|name| name.contains("Certificate") || name == "UnknownCA")
    };
    Some(
        match error.is_user() || error.is_parse() || says(error, is_rejection) {
            true => Verdict::PERMANENT,
            false => Verdict::TRANSIENT,
        },
    )
}

/// Whether the message of `error`, or of one of its sources, passes `test`.
pub(crate) fn says(error: &Erased, test: impl Fn(&str) -> bool) -> bool {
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
    #[cfg_attr(
        not(feature = "tower"),
        expect(unreachable_pub, reason = "only `tower` exports it")
    )]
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
        // The outermost link decides. A connect that failed inside an exchange was that
        // of the body's source, and proves nothing of this request.
        for link in chain(cause).take_while(|link| !link.is::<hyper::Error>()) {
            #[cfg(feature = "reqwest")]
            if let Some(error) = link.downcast_ref::<reqwest::Error>() {
                return error.verdict();
            }
            // hyper-util's client goes by its message: to name its error would cost
            // every user of the feature its dependencies.
            let text = link.to_string();
            if text == "client error (Connect)" || is_refused(link) {
                return of_connect(link);
            } else if text.starts_with("client error (User") {
                return Verdict::PERMANENT;
            }
        }
        of_exchange(cause).unwrap_or_else(|| match erased::verdict(cause) {
            verdict if verdict.is_unclassified() => Verdict::TRANSIENT,
            verdict => verdict,
        })
    }

    fn __marker(&self) -> Option<&Marker> {
        erased::marker(&*self.0)
    }

    fn __text(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0)?;
        write_cause(&*self.0, f)
    }
}

crate::register_error!(TransportError);
