//! What a request to a channel tells its spans and events.

use http::{HeaderMap, Response};
use tonic::body::Body;
use tonic::{Code, Status};

use super::body::ReadAhead;
use super::methods::Method;
use crate::attempt::Outcome;
use crate::failure::Fault;
use crate::telemetry;
use crate::telemetry::spans::{self, Subject};

pub(super) fn subject(method: Method<'_>) -> Subject {
    let method = method.full.to_owned();
    Subject::Grpc { method }
}

/// Notes the gRPC status of an answer, or the one that the client made.
pub(super) fn note_outcome(outcome: &Outcome<Response<Body>, Status>) {
    let status = match &outcome.result {
        Err(Fault::Own(status)) => Some(of_code(status.code())),
        _ => outcome.status,
    };
    if let Some(status @ telemetry::Status::Grpc(_)) = status {
        spans::note_status(status);
    }
}

/// The status of an answer that is all in its head, or is not gRPC.
pub(super) fn status_of_head(response: &Response<Body>) -> telemetry::Status {
    of_fields(response.headers()).unwrap_or(telemetry::Status::Http(response.status().as_u16()))
}

/// The status that follows the messages, if the attempt has read that far.
pub(super) fn status_of_end(body: &ReadAhead) -> Option<telemetry::Status> {
    match body.last()? {
        Ok(frame) => of_fields(frame.trailers_ref()?),
        Err(status) => Some(of_code(status.code())),
    }
}

fn of_fields(fields: &HeaderMap) -> Option<telemetry::Status> {
    Some(of_code(Code::from_bytes(
        fields.get("grpc-status")?.as_bytes(),
    )))
}

fn of_code(code: Code) -> telemetry::Status {
    telemetry::Status::Grpc(code as u8)
}
