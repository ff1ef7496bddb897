//! What an I/O error says by itself.

use std::io::{Error, ErrorKind};

use crate::Verdict;

/// How std begins its message for every failure of `getaddrinfo`, a temporary one
/// included. It gives them no kind and no code.
const LOOKUP_MESSAGE: &str = "failed to lookup address information";

/// `WSAHOST_NOT_FOUND`, `WSATRY_AGAIN`, `WSANO_RECOVERY` and `WSANO_DATA`.
const WINDOWS_LOOKUP_CODES: std::ops::RangeInclusive<i32> = 11001..=11004;

/// The codes of passing failures for which std has no kind.
const PASSING_CODES: &[i32] = cfg_select! {
    unix => { &[libc::EHOSTDOWN, libc::ENOBUFS, libc::EMFILE, libc::ENFILE] }
    // WSAEHOSTDOWN, WSAENOBUFS, WSAEMFILE
    windows => { &[10064, 10055, 10024] }
    _ => { &[] }
};

/// The verdict that the kind or code of `error` implies, if it implies one.
pub(super) fn verdict(error: &Error) -> Option<Verdict> {
    use ErrorKind::*;
    let is_passing = |code| PASSING_CODES.contains(&code);
    match error.kind() {
        ConnectionRefused | TimedOut | Interrupted | WouldBlock | ConnectionReset
        | ConnectionAborted | NotConnected | BrokenPipe | UnexpectedEof | HostUnreachable
        | NetworkUnreachable | NetworkDown | AddrNotAvailable => Some(Verdict::TRANSIENT),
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
