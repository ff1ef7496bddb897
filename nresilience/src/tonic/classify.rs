//! Verdicts for tonic's errors.

use std::error::Error as _;
use std::fmt;

use tonic::{Code, ConnectError, Status, TimeoutExpired};

use super::messages;
use crate::classify::erased::{self, Erased};
use crate::http::status::says_retries_spent;
use crate::http::transport;
use crate::server::wire;
use crate::{Classify, Verdict, VerdictKind, register_error};

/// `Unavailable` and `DeadlineExceeded` are transient, `ResourceExhausted` is throttled
/// unless a message was too large, and the other codes are permanent.
///
/// tonic's own timeout, a lost connection and an answer that is cut short are transient
/// too, though they arrive as `Cancelled`, `Unknown` or `Internal`. Only a failed connect,
/// `REFUSED_STREAM` and a connection that closed before it took the request prove that the
/// work was not carried out.
///
/// `grpc-retry-pushback-ms` is the pushback. If it is negative or unreadable the status is
/// permanent, and one that would have been transient is still a failure for the breaker.
/// With `x-retries-spent: true` beside it, the code keeps its verdict, and the call stops as it
/// does when a nested call has used up its retries.
impl Classify for Status {
    fn verdict(&self) -> Verdict {
        if let Some(refusal) = self.__refusal() {
            return refusal;
        }
        let verdict = by_code(self);
        let headers = self.metadata().as_ref();
        match headers.get(wire::GRPC_PUSHBACK).map(wire::millis) {
            Some(Some(wait)) if verdict.kind() != VerdictKind::Permanent => verdict.after(wait),
            Some(None) if wire::is_grpc_failure(self.code() as u64) => {
                match says_retries_spent(headers) {
                    true => verdict.with_retries_spent(),
                    false => verdict.declined(verdict.kind() == VerdictKind::Transient),
                }
            }
            _ => verdict,
        }
    }

    fn as_error(&self) -> Option<&Erased> {
        Some(self)
    }

    fn __text(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Only a status that was made in this process has a source.
fn by_code(status: &Status) -> Verdict {
    let message = status.message();
    match (status.code(), status.source()) {
        (Code::DeadlineExceeded, None) => Verdict::OUT_OF_TIME,
        (Code::DeadlineExceeded, Some(_)) => Verdict::TRANSIENT,
        (Code::ResourceExhausted, _) if messages::is_too_large(message) => Verdict::PERMANENT,
        // A handler can send it after its work, so it is no proof.
        (Code::ResourceExhausted, _) => Verdict::throttled(),
        // The code of each depends on tonic's features.
        (Code::Unavailable | Code::Unknown | Code::Internal | Code::Cancelled, Some(source))
            if messages::is_unprocessed(source) =>
        {
            Verdict::TRANSIENT.not_carried_out()
        }
        (Code::Unavailable, None) => Verdict::TRANSIENT.no_timeout(),
        (Code::Unavailable, Some(source)) => erased::chain(source)
            .find_map(<Erased>::downcast_ref::<ConnectError>)
            .map_or(Verdict::TRANSIENT, Classify::verdict),
        (Code::Cancelled, None) if messages::is_server_timeout(message) => Verdict::OUT_OF_TIME,
        (Code::Unknown | Code::Internal, None) if messages::is_cut_short(message) => {
            Verdict::TRANSIENT
        }
        (Code::Cancelled | Code::Unknown | Code::Internal, Some(source)) => by_source(source),
        _ => Verdict::PERMANENT,
    }
}

fn by_source(source: &Erased) -> Verdict {
    // The caller cancelled, or its request could not be encoded.
    if messages::is_reset_here(source) {
        return Verdict::PERMANENT;
    }
    transport::of_exchange(source).unwrap_or_else(|| erased::verdict(source))
}

/// Transient, and proof that the work was not carried out.
/// Permanent for a bad certificate or address.
impl Classify for ConnectError {
    fn verdict(&self) -> Verdict {
        transport::of_connect(self)
    }

    fn __text(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Transient.
impl Classify for TimeoutExpired {
    fn verdict(&self) -> Verdict {
        Verdict::OUT_OF_TIME
    }

    fn __text(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

register_error!(Status);
register_error!(ConnectError);
register_error!(TimeoutExpired);
