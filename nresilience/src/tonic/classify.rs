//! Verdicts for tonic's errors.

use std::error::Error as _;
use std::fmt;

use tonic::{Code, ConnectError, Status, TimeoutExpired};

use super::PUSHBACK;
use crate::classify::erased::{self, Erased};
use crate::http::transport;
use crate::server::wire;
use crate::{Classify, Verdict, VerdictKind, register_error};

/// All that a client learns of a timeout in a tonic server, whose code is `Cancelled`.
const SERVER_TIMEOUT: &str = "Timeout expired";

/// How h2 describes a stream that this side reset. Asking its error type would
/// add an HTTP/2 stack to every build.
const RESET_HERE: &str = "stream error sent by user";

/// `Unavailable` and `DeadlineExceeded` are transient, `ResourceExhausted` is
/// throttled, and the other codes are permanent.
///
/// tonic's own timeout and a lost connection are transient too, though they
/// arrive as `Cancelled`, `Unknown` or `Internal`. `grpc-retry-pushback-ms` is the
/// pushback, and makes the status permanent if it is negative or unreadable.
impl Classify for Status {
    fn verdict(&self) -> Verdict {
        if let Some(refusal) = self.__refusal() {
            return refusal;
        }
        let verdict = by_code(self);
        match self.metadata().as_ref().get(PUSHBACK) {
            Some(pushback) if verdict.kind() != VerdictKind::Permanent => {
                match (wire::millis(pushback), verdict.kind()) {
                    (Some(wait), _) => verdict.after(wait),
                    (None, VerdictKind::Transient) => Verdict::FINAL_FAILURE,
                    (None, _) => Verdict::PERMANENT,
                }
            }
            _ => verdict,
        }
    }

    fn __refusal(&self) -> Option<Verdict> {
        erased::refusal(self.source()?)
    }

    fn __text(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

fn by_code(status: &Status) -> Verdict {
    match (status.code(), status.source()) {
        (Code::DeadlineExceeded, None) => Verdict::OUT_OF_TIME,
        (Code::DeadlineExceeded, Some(_)) => Verdict::TRANSIENT,
        // A handler can send it after its work, so it is no proof.
        (Code::ResourceExhausted, _) => Verdict::throttled(),
        (Code::Unavailable, source) => source
            .and_then(|source| {
                erased::chain(source).find_map(<Erased>::downcast_ref::<ConnectError>)
            })
            .map_or(Verdict::TRANSIENT, Classify::verdict),
        (Code::Cancelled, None) if status.message() == SERVER_TIMEOUT => Verdict::OUT_OF_TIME,
        // Only a status that was made in this process has a source.
        (Code::Cancelled | Code::Unknown | Code::Internal, Some(source)) => by_source(source),
        _ => Verdict::PERMANENT,
    }
}

fn by_source(source: &Erased) -> Verdict {
    // The caller cancelled, or its request could not be encoded.
    if erased::chain(source).any(|link| link.to_string().starts_with(RESET_HERE)) {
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
