//! The status of a response, for the events and spans of an attempt that has no error to show.

use std::fmt;

/// gRPC's codes, by number.
const CODES: [&str; 17] = [
    "OK",
    "CANCELLED",
    "UNKNOWN",
    "INVALID_ARGUMENT",
    "DEADLINE_EXCEEDED",
    "NOT_FOUND",
    "ALREADY_EXISTS",
    "PERMISSION_DENIED",
    "RESOURCE_EXHAUSTED",
    "FAILED_PRECONDITION",
    "ABORTED",
    "OUT_OF_RANGE",
    "UNIMPLEMENTED",
    "INTERNAL",
    "UNAVAILABLE",
    "DATA_LOSS",
    "UNAUTHENTICATED",
];

#[derive(Clone, Copy)]
#[allow(dead_code, reason = "only a client makes one")]
pub(crate) enum Status {
    Http(u16),
    Grpc(u8),
}

pub(super) fn grpc_name(code: u8) -> &'static str {
    CODES.get(usize::from(code)).unwrap_or(&"UNKNOWN")
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Http(code) => write!(f, "HTTP status {code}"),
            Self::Grpc(code) => write!(f, "gRPC status {}", grpc_name(code)),
        }
    }
}
