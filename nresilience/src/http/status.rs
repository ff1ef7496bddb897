//! The verdict of a status, with the headers that came with it.

use std::fmt;

use http::{HeaderMap, StatusCode};

use super::{dialects, time};
use crate::{Classify, Verdict};

/// The verdict of a response.
#[inline]
pub(crate) fn of_response(status: StatusCode, headers: &HeaderMap) -> Verdict {
    match status.as_u16() {
        ..400 => Verdict::OK,
        _ => of_failure(status, headers),
    }
}

/// The verdict of a response that the caller has made an error of.
pub(crate) fn of_error(status: StatusCode, headers: &HeaderMap) -> Verdict {
    match of_response(status, headers) {
        verdict if verdict.is_ok() => Verdict::PERMANENT,
        verdict => verdict,
    }
}

fn of_failure(status: StatusCode, headers: &HeaderMap) -> Verdict {
    let mut used_up = dialects::read(headers);
    used_up.retain(|window| window.remaining == 0);
    let reset = used_up.iter().filter_map(|window| window.reset).max();
    let pushback = time::retry_after(headers).or(reset.filter(|reset| !reset.is_zero()));

    let by_status = match status.as_u16() {
        429 | 529 => Verdict::throttled().not_carried_out(),
        403 | 503 if pushback.is_some() => Verdict::throttled(),
        403 if !used_up.is_empty() => Verdict::throttled(),
        501 | 505 => Verdict::OK,
        408 | 500..600 => Verdict::TRANSIENT,
        _ => Verdict::OK,
    };
    let retried = match by_status.is_ok() {
        true => Verdict::TRANSIENT,
        false => by_status,
    };
    let advice = |name| flag(time::text(headers, name)?);
    match (advice("x-should-retry"), advice("stripe-should-retry")) {
        (Some(true), _) => retried.not_carried_out().after_any(pushback),
        // Stripe says so of a request that is safe to repeat under its idempotency key.
        (None, Some(true)) => retried.after_any(pushback),
        _ if by_status.is_ok() => Verdict::OK,
        (None, None) => by_status.after_any(pushback),
        _ => Verdict::PERMANENT,
    }
}

fn flag(text: &str) -> Option<bool> {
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
        of_response(self.status(), self.headers())
    }

    fn __text(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.status().__text(f)
    }
}
