//! Numbers, waits and dates as servers write them in headers.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use http::header::{AsHeaderName, DATE, RETRY_AFTER};
use http::{HeaderMap, HeaderValue};

/// A longer value is not read, which bounds the work and the memory spent on it.
pub(super) const LONGEST_VALUE: usize = 2048;

// As a wait these would be over thirty years, and as a date they are in 2001.
const EPOCH_SECONDS: f64 = 1e9;
const EPOCH_MILLIS: f64 = 1e12;

/// The first value of a header, if it is text.
pub(super) fn text(headers: &HeaderMap, name: impl AsHeaderName) -> Option<&str> {
    let readable = |value: &&HeaderValue| value.len() <= LONGEST_VALUE;
    Some(headers.get(name).filter(readable)?.to_str().ok()?.trim())
}

/// Digits and at most one point: no sign, exponent, `inf` or `NaN`.
pub(super) fn number(text: &str) -> Option<f64> {
    let plain = text.bytes().all(|b| b.is_ascii_digit() || b == b'.');
    text.parse().ok().filter(|_| plain)
}

/// `number`, which is not negative, in seconds. It saturates.
pub(super) fn seconds(number: f64) -> Duration {
    Duration::try_from_secs_f64(number).unwrap_or(Duration::MAX)
}

/// The wait that a response asks for in so many words.
pub(super) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let positive = |wait: &Duration| !wait.is_zero();
    let millis = text(headers, "retry-after-ms").and_then(number);
    let precise = millis.map(|millis| seconds(millis / 1e3));
    precise.filter(positive).or_else(|| {
        let value = text(headers, RETRY_AFTER)?;
        let wait = number(value).map(seconds);
        wait.or_else(|| until_date(value, headers)).filter(positive)
    })
}

/// The time until a quota resets, from a number, a duration such as `6m0s`, or a date.
pub(super) fn reset(value: &str, headers: &HeaderMap) -> Option<Duration> {
    if let Some(number) = number(value) {
        return Some(numeric_reset(number, headers));
    }
    // The parser also knows the word "none", which is no reset.
    let counted = value.starts_with(|first: char| first.is_ascii_digit());
    let duration = crate::duration::parse(value).ok().filter(|_| counted);
    duration.or_else(|| until_date(value, headers))
}

/// Tells a wait, epoch seconds and epoch milliseconds apart by their size.
pub(super) fn numeric_reset(number: f64, headers: &HeaderMap) -> Duration {
    match number {
        EPOCH_MILLIS.. => until(seconds(number / 1e3), headers),
        EPOCH_SECONDS.. => until(seconds(number), headers),
        _ => seconds(number),
    }
}

fn until_date(value: &str, headers: &HeaderMap) -> Option<Duration> {
    let date = httpdate::parse_http_date(value).ok();
    let date = date.or_else(|| humantime::parse_rfc3339(value).ok())?;
    Some(until(since_epoch(date), headers))
}

/// Goes by the server's clock where the response shows it, since ours may differ.
fn until(instant: Duration, headers: &HeaderMap) -> Duration {
    let date = text(headers, DATE).and_then(|date| httpdate::parse_http_date(date).ok());
    instant.saturating_sub(since_epoch(date.unwrap_or_else(SystemTime::now)))
}

fn since_epoch(time: SystemTime) -> Duration {
    time.duration_since(UNIX_EPOCH).unwrap_or_default()
}
