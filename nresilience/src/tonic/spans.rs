//! What a request to a channel tells its spans.

use http::{HeaderMap, Response};
use tonic::body::Body;
use tonic::{Code, Status};

use super::body::ReadAhead;
use super::methods::Method;
use crate::attempt::Outcome;
use crate::failure::Fault;
use crate::telemetry::spans::{self, Subject};

pub(super) fn subject(method: Method<'_>) -> Subject {
    let method = method.full.to_owned();
    Subject::Grpc { method }
}

/// Notes the status of an answer that is all in its head, or the one that the client made.
pub(super) fn note_outcome(outcome: &Outcome<Response<Body>, Status>) {
    match &outcome.result {
        Ok(response) => note_fields(response.headers()),
        Err(Fault::Own(status)) => note(status.code()),
        Err(Fault::Library(_)) => {}
    }
}

/// Notes the status that follows the messages, if the attempt has read that far.
pub(super) fn note_end(body: &ReadAhead) {
    match body.last() {
        Some(Ok(frame)) => frame.trailers_ref().map_or((), note_fields),
        Some(Err(status)) => note(status.code()),
        None => {}
    }
}

fn note_fields(fields: &HeaderMap) {
    if let Some(code) = fields.get("grpc-status") {
        note(Code::from_bytes(code.as_bytes()));
    }
}

fn note(code: Code) {
    spans::note_status(spans::Status::Grpc(match code {
        Code::Ok => "OK",
        Code::Cancelled => "CANCELLED",
        Code::Unknown => "UNKNOWN",
        Code::InvalidArgument => "INVALID_ARGUMENT",
        Code::DeadlineExceeded => "DEADLINE_EXCEEDED",
        Code::NotFound => "NOT_FOUND",
        Code::AlreadyExists => "ALREADY_EXISTS",
        Code::PermissionDenied => "PERMISSION_DENIED",
        Code::ResourceExhausted => "RESOURCE_EXHAUSTED",
        Code::FailedPrecondition => "FAILED_PRECONDITION",
        Code::Aborted => "ABORTED",
        Code::OutOfRange => "OUT_OF_RANGE",
        Code::Unimplemented => "UNIMPLEMENTED",
        Code::Internal => "INTERNAL",
        Code::Unavailable => "UNAVAILABLE",
        Code::DataLoss => "DATA_LOSS",
        Code::Unauthenticated => "UNAUTHENTICATED",
    }));
}
