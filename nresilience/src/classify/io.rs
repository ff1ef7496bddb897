//! What an I/O error says.

use std::io::{Error, ErrorKind};

use super::erased::{self, Erased};
use crate::error::Marker;
use crate::{Classify, Verdict};

/// How std begins its message for every failure of `getaddrinfo`, a temporary one
/// included. It gives them no kind and no code.
const LOOKUP_MESSAGE: &str = "failed to lookup address information";

/// `WSAHOST_NOT_FOUND`, `WSATRY_AGAIN`, `WSANO_RECOVERY` and `WSANO_DATA`.
const WINDOWS_LOOKUP_CODES: std::ops::RangeInclusive<i32> = 11001..=11004;

/// The codes of passing failures for which std has no kind.
#[cfg(unix)]
const PASSING_CODES: &[i32] = &[libc::EHOSTDOWN, libc::ENOBUFS, libc::EMFILE, libc::ENFILE];
/// `WSAEHOSTDOWN`, `WSAENOBUFS` and `WSAEMFILE`.
#[cfg(not(unix))]
const PASSING_CODES: &[i32] = if cfg!(windows) {
    &[10064, 10055, 10024]
} else {
    &[]
};

/// The verdict of a classified error inside it. Otherwise transient for
/// timeouts, interruptions, failed name lookups, lost or refused connections, and
/// a shortage of ports, buffers or file descriptors.
impl Classify for Error {
    fn verdict(&self) -> Verdict {
        erased::verdict_of_io(self)
    }

    fn as_error(&self) -> Option<&Erased> {
        Some(self)
    }

    fn __marker(&self) -> Option<&Marker> {
        erased::marker(self)
    }
}

/// The verdict that the kind or code of `error` implies, if it implies one.
pub(super) fn verdict(error: &Error) -> Option<Verdict> {
    use ErrorKind::*;
    let is_passing = |code| PASSING_CODES.contains(&code);
    match error.kind() {
        ConnectionRefused => Some(Verdict::TRANSIENT.no_timeout()),
        TimedOut | Interrupted | WouldBlock | ConnectionReset | ConnectionAborted
        | NotConnected | BrokenPipe | UnexpectedEof | HostUnreachable | NetworkUnreachable
        | NetworkDown | AddrNotAvailable => Some(Verdict::TRANSIENT),
        _ if error.raw_os_error().is_some_and(is_passing) || is_failed_lookup(error) => {
            Some(Verdict::TRANSIENT)
        }
        Other => None,
        _ => Some(Verdict::PERMANENT),
    }
}

/// Whether `error` is the system's resolver failing to find a name.
pub(crate) fn is_failed_lookup(error: &Error) -> bool {
    match error.raw_os_error() {
        Some(code) => cfg!(windows) && WINDOWS_LOOKUP_CODES.contains(&code),
        None => error.to_string().starts_with(LOOKUP_MESSAGE),
    }
}

/// The verdict of an error that is known to come from a client's connection. More kinds are
/// transient here than for a bare `io::Error`.
#[cfg(any(feature = "redis", feature = "sqlx", feature = "tokio-postgres"))]
pub(crate) fn of_connection(error: &Error) -> Verdict {
    match erased::marker(error) {
        Some(ours) => ours.verdict(),
        // How rustls reports a bad certificate.
        None if error.kind() == ErrorKind::InvalidData => Verdict::PERMANENT,
        None if error.kind() == ErrorKind::ConnectionRefused => Verdict::TRANSIENT.no_timeout(),
        None => Verdict::TRANSIENT,
    }
}

/// The same for a driver that does not say whether it was connecting. Only a connect is
/// refused, finds no local port, misses its socket file or looks up a name.
#[cfg(any(feature = "redis", feature = "sqlx"))]
pub(crate) fn of_driver(error: &Error) -> Verdict {
    use ErrorKind::{AddrNotAvailable, ConnectionRefused, NotFound};
    match error.kind() {
        ConnectionRefused | AddrNotAvailable | NotFound => {
            Verdict::TRANSIENT.no_timeout().not_carried_out()
        }
        _ if is_failed_lookup(error) => Verdict::TRANSIENT.not_carried_out(),
        _ => of_connection(error),
    }
}
