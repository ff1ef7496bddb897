//! The verdict of an error that came instead of a response, read from its sources.

use std::io;

use crate::Verdict;
use crate::classify::erased::{Erased, chain};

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
        true => Verdict::PERMANENT.not_carried_out(),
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
pub(crate) fn says(error: &Erased, test: impl Fn(&str) -> bool) -> bool {
    chain(error).any(|link| test(&link.to_string()))
}
