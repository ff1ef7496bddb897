//! The fields of the spans. `otel.*` are instructions to `tracing-opentelemetry`, `nresilience.*`
//! are our own, and the rest are from OpenTelemetry's semantic conventions.
//!
//! That layer fixes a span's name and kind when the span is first entered, exports an unsigned
//! number as text, and exports a field twice if it is recorded twice.

use std::fmt::Display;

use tracing::field::Empty;
use tracing::{Span, info_span};

use super::wire::Notes;
use super::{AttemptName, Subject};
use crate::telemetry::plain::plain;
use crate::telemetry::redact::Redacted;
use crate::telemetry::status::{Status, grpc_name};
use crate::{ErrorKind, Policy, Safeguard, StopReason, Verdict};

impl Subject {
    fn server(&self) -> Option<&(String, u16)> {
        match self {
            Self::Http { server, .. } => server.as_ref(),
            _ => None,
        }
    }

    fn rpc_method(&self) -> Option<&str> {
        match self {
            Self::Grpc { method } => Some(method),
            _ => None,
        }
    }
}

/// Always of the kind `internal`: only an attempt is a request on the wire.
pub(super) fn call(policy: &Policy, subject: &Subject) -> Span {
    info_span!(
        target: "nresilience",
        "call",
        otel.name = policy.name(),
        otel.kind = "internal",
        nresilience.policy = policy.name(),
        server.address = subject.server().map(|(address, _)| address),
        server.port = subject.server().map(|(_, port)| i64::from(*port)),
        rpc.method = subject.rpc_method(),
        nresilience.outcome = Empty,
        nresilience.safeguard = Empty,
        nresilience.attempts = Empty,
        "error.type" = Empty,
        otel.status_code = Empty,
        otel.status_description = Empty,
    )
}

pub(super) fn attempt(policy: &Policy, subject: &Subject, name: AttemptName) -> Span {
    let of_work;
    let (title, kind, http_method) = match subject {
        Subject::Work => {
            of_work = format!("{} attempt", policy.name());
            (&*of_work, "internal", None)
        }
        Subject::Http { method, .. } => (
            method.unwrap_or("HTTP"),
            "client",
            method.or(Some("_OTHER")),
        ),
        Subject::Grpc { method } => (&**method, "client", None),
    };
    info_span!(
        target: "nresilience",
        "attempt",
        otel.name = title,
        otel.kind = kind,
        nresilience.policy = policy.name(),
        nresilience.attempt = i64::from(name.number),
        nresilience.hedge = name.is_hedge.then_some(true),
        nresilience.target = name.target.map(i64::from),
        server.address = subject.server().map(|(address, _)| address),
        server.port = subject.server().map(|(_, port)| i64::from(*port)),
        http.request.method = http_method,
        rpc.system.name = subject.rpc_method().map(|_| "grpc"),
        rpc.method = subject.rpc_method(),
        http.request.resend_count = Empty,
        http.response.status_code = Empty,
        rpc.response.status_code = Empty,
        nresilience.outcome = Empty,
        "error.type" = Empty,
        otel.status_code = Empty,
        otel.status_description = Empty,
    )
}

pub(super) fn call_outcome(span: &Span, outcome: &str, attempts: u32) {
    span.record("nresilience.outcome", outcome);
    span.record("nresilience.attempts", i64::from(attempts));
}

pub(super) fn call_finished(
    span: &Span,
    reason: StopReason,
    safeguard: Option<Safeguard>,
    attempts: u32,
    error: Option<&dyn Display>,
) {
    call_outcome(span, reason.as_str(), attempts);
    if let Some(safeguard) = safeguard {
        span.record("nresilience.safeguard", safeguard.as_str());
    }
    if reason != StopReason::Succeeded {
        failed(span, reason.as_str(), error);
    }
}

pub(super) fn attempt_outcome(span: &Span, notes: Notes, outcome: &str) {
    span.record("nresilience.outcome", outcome);
    if notes.resends > 0 {
        span.record("http.request.resend_count", i64::from(notes.resends));
    }
    match notes.status {
        Some(Status::Http(code)) => span.record("http.response.status_code", i64::from(code)),
        Some(Status::Grpc(code)) => span.record("rpc.response.status_code", grpc_name(code)),
        None => span,
    };
}

pub(super) fn attempt_ended(
    span: &Span,
    notes: Notes,
    verdict: Verdict,
    library: Option<ErrorKind>,
    error: Option<&dyn Display>,
) {
    let outcome = match verdict.is_self_imposed() {
        true => "refused",
        false => verdict.kind().as_str(),
    };
    attempt_outcome(span, notes, outcome);
    match (library, notes.status) {
        (Some(kind), _) => failed(span, name_of(kind), error),
        // To the conventions a 404 is an error, though to a call it is an answer.
        // They ask for no description where the status says it all.
        (None, Some(Status::Http(code @ 400..))) => failed(span, &code.to_string(), None),
        (None, Some(Status::Grpc(code @ 1..))) => failed(span, grpc_name(code), error),
        (None, _) if verdict.is_ok() => {}
        (None, _) => failed(span, outcome, error),
    }
}

/// The status of a span that has not failed stays unset, as the conventions ask of a library.
pub(super) fn failed(span: &Span, error_type: &str, error: Option<&dyn Display>) {
    span.record("error.type", error_type);
    span.record("otel.status_code", "error");
    if let Some(error) = error {
        span.record("otel.status_description", plain(&Redacted(error)));
    }
}

const fn name_of(kind: ErrorKind) -> &'static str {
    match kind {
        ErrorKind::AttemptTimeout => "attempt_timeout",
        ErrorKind::DeadlineExceeded => "deadline_exceeded",
        ErrorKind::BreakerOpen => "breaker_open",
        ErrorKind::Refused => "refused",
        ErrorKind::NotAdmitted => "not_admitted",
        ErrorKind::Overweight => "overweight",
        ErrorKind::AlreadyStarted => "already_started",
        ErrorKind::NoTargets => "no_targets",
        ErrorKind::Injected => "injected",
    }
}
