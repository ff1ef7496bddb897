//! Times and codes as they are written in headers.

use std::time::Duration;

use http::{HeaderName, HeaderValue};

pub(crate) const GRPC_TIMEOUT: HeaderName = HeaderName::from_static("grpc-timeout");
pub(crate) const GRPC_PUSHBACK: HeaderName = HeaderName::from_static("grpc-retry-pushback-ms");
pub(super) const GRPC_STATUS: HeaderName = HeaderName::from_static("grpc-status");

/// The largest wait that is written, in any unit. Many peers read one into 32 signed bits.
const LARGEST: u32 = i32::MAX.unsigned_abs();

/// Whole milliseconds. A number too large to hold saturates.
pub(crate) fn millis(value: &HeaderValue) -> Option<Duration> {
    number(value.as_bytes().trim_ascii()).map(Duration::from_millis)
}

/// At most eight digits and a unit, as gRPC over HTTP/2 defines it.
pub(crate) fn grpc_timeout(value: &HeaderValue) -> Option<Duration> {
    let (unit, digits) = value.as_bytes().split_last()?;
    let count = number(digits).filter(|_| digits.len() <= 8)?;
    Some(match unit {
        b'H' => Duration::from_secs(count * 3600),
        b'M' => Duration::from_secs(count * 60),
        b'S' => Duration::from_secs(count),
        b'm' => Duration::from_millis(count),
        b'u' => Duration::from_micros(count),
        b'n' => Duration::from_nanos(count),
        _ => return None,
    })
}

/// `wait` in whole `unit`s, rounded up so that the peer never returns early.
pub(crate) fn rounded_up(wait: Duration, unit: Duration) -> HeaderValue {
    let count = wait.as_nanos().div_ceil(unit.as_nanos());
    u32::try_from(count).unwrap_or(LARGEST).min(LARGEST).into()
}

/// Whether a gRPC code says that the server failed, and not that the request was at fault:
/// `Cancelled`, `Unknown`, `DeadlineExceeded`, `ResourceExhausted`, `Aborted`, `Internal` or
/// `Unavailable`.
pub(crate) fn is_grpc_failure(code: u64) -> bool {
    matches!(code, 1 | 2 | 4 | 8 | 10 | 13 | 14)
}

pub(super) fn number(digits: &[u8]) -> Option<u64> {
    if digits.is_empty() {
        return None;
    }
    digits.iter().try_fold(0_u64, |sum, &byte| {
        let digit = char::from(byte).to_digit(10)?;
        Some(sum.saturating_mul(10).saturating_add(digit.into()))
    })
}
