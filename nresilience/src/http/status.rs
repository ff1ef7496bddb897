//! The verdict of a status, with the headers that came with it.

use std::fmt;

use http::header::RETRY_AFTER;
use http::{HeaderMap, StatusCode};

use super::{dialects, response, time};
use crate::control::quota::Answer;
use crate::{Classify, Verdict, VerdictKind};

/// The header in which a server says whether to retry: `true` or `false`.
pub(crate) const SHOULD_RETRY: &str = "x-should-retry";

/// The header in which a server that says not to retry gives its only reason, with `true`:
/// a call of its own has used up its retries.
pub(crate) const RETRIES_SPENT: &str = "x-retries-spent";

/// The verdict of a response.
#[inline]
pub(crate) fn of_response(status: StatusCode, headers: &HeaderMap) -> Verdict {
    match status.as_u16() {
        ..400 => Verdict::OK,
        _ => of_answer(status, headers, &dialects::answer(status, headers)),
    }
}

/// The same, where the `answer` has been read from the headers already.
pub(super) fn of_answer(status: StatusCode, headers: &HeaderMap, answer: &Answer) -> Verdict {
    if status.as_u16() < 400 {
        return Verdict::OK;
    }
    let used_up = || (answer.readings.iter()).filter(|window| window.remaining == 0);
    let reset = used_up().filter_map(|window| window.pushback()).max();
    let pushback = (answer.retry_after).or(reset.filter(|reset| !reset.is_zero()));

    let by_status = match status.as_u16() {
        429 | 529 => Verdict::throttled(),
        403 | 503 if pushback.is_some() => Verdict::throttled(),
        403 if used_up().next().is_some() => Verdict::throttled(),
        413 if headers.contains_key(RETRY_AFTER) => Verdict::throttled(),
        501 | 505 => Verdict::OK,
        508 | 511 => Verdict::PERMANENT,
        504 => Verdict::OUT_OF_TIME,
        408 => Verdict::TRANSIENT,
        421 | 425 | 500..600 => Verdict::TRANSIENT.no_timeout(),
        _ => Verdict::OK,
    };
    let is_final = matches!(by_status.kind(), VerdictKind::Ok | VerdictKind::Permanent);
    let verdict = match advice(headers) {
        Some(true) if is_final => Verdict::TRANSIENT.after_any(pushback),
        _ if is_final => by_status,
        Some(false) if says_retries_spent(headers) => {
            by_status.after_any(pushback).with_retries_spent()
        }
        Some(false) => return by_status.declined(status.is_server_error()),
        _ => by_status.after_any(pushback),
    };
    // A 503 can come from a proxy whose backend has done the work.
    match status.as_u16() {
        429 | 529 => verdict.not_carried_out(),
        403 if pushback.is_some() => verdict.not_carried_out(),
        _ => verdict,
    }
}

/// Whether the server says to retry, where it says.
pub(crate) fn advice(headers: &HeaderMap) -> Option<bool> {
    flag(headers, SHOULD_RETRY).or_else(|| flag(headers, "stripe-should-retry"))
}

pub(crate) fn says_retries_spent(headers: &HeaderMap) -> bool {
    flag(headers, RETRIES_SPENT) == Some(true)
}

fn flag(headers: &HeaderMap, name: &str) -> Option<bool> {
    let text = time::text(headers, name)?;
    let is = |word: &str| text.eq_ignore_ascii_case(word);
    (is("true") || is("false")).then(|| is("true"))
}

/// As a response that has this status and no headers.
impl Classify for StatusCode {
    fn verdict(&self) -> Verdict {
        of_response(*self, &HeaderMap::new())
    }

    fn __text(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())?;
        self.canonical_reason()
            .map_or(Ok(()), |reason| write!(f, " {reason}"))
    }
}

/// By its status and headers: see [the module](crate::http).
impl<B> Classify for http::Response<B> {
    fn verdict(&self) -> Verdict {
        response::verdict(self)
    }

    fn __text(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.status().__text(f)
    }
}
