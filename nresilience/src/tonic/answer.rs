//! How much of an answer an attempt reads, and what it makes of that.

use std::future::poll_fn;
use std::time::Duration;

use http::{HeaderMap, Response, StatusCode};
use tonic::body::Body;
use tonic::{Code, Status};

use super::body::ReadAhead;
use super::spans;
use crate::Verdict;
use crate::attempt::Outcome;
use crate::classify::registered;
use crate::http::client::briefly;

/// How long headers are kept back for what follows them. They may be those of a silent stream.
const WAIT_AFTER_HEADERS: Duration = Duration::from_millis(10);

/// The longest message that is read in the attempt, with its prefix. Unless it is told
/// otherwise, tonic refuses a longer one unread.
const LONGEST_MESSAGE: u64 = (4 << 20) + 5;

/// `response`, with all that it would have given its caller, and its verdict.
pub(super) async fn read(
    response: Response<Body>,
    is_unary: bool,
) -> Outcome<Response<Body>, Status> {
    let outcome = |status, response, verdict| Outcome {
        status,
        ..Outcome::classified(Ok(response), |_| verdict)
    };
    if let Some(verdict) = of_head(&response) {
        return outcome(Some(spans::status_of_head(&response)), response, verdict);
    }
    let mut response = response.map(ReadAhead::new);
    let body = response.body_mut();
    if !is_unary {
        briefly(WAIT_AFTER_HEADERS, poll_fn(|cx| body.poll_more(cx))).await;
    }
    while !body.has_ended() && wants_more(body, is_unary) {
        poll_fn(|cx| body.poll_more(cx)).await;
    }
    let verdict = match body.has_ended() {
        true => of_end(body, is_unary),
        false => Verdict::OK,
    };
    outcome(spans::status_of_end(body), response.map(Body::new), verdict)
}

/// Part of a message is of no use to the caller, but a whole one may be a stream's.
fn wants_more(body: &ReadAhead, is_unary: bool) -> bool {
    match body.end_of_message() {
        None => is_unary || body.length() > 0,
        Some(end) if end > LONGEST_MESSAGE => false,
        Some(end) => body.length() < end || (is_unary && body.length() == end),
    }
}

/// The verdict of an answer that is all in its head, or is not gRPC.
fn of_head(response: &Response<Body>) -> Option<Verdict> {
    of_status(response.headers()).or_else(|| match response.status() {
        StatusCode::OK => None,
        // gRPC takes these from a proxy for `Unavailable`.
        StatusCode::TOO_MANY_REQUESTS
        | StatusCode::BAD_GATEWAY
        | StatusCode::SERVICE_UNAVAILABLE
        | StatusCode::GATEWAY_TIMEOUT => Some(Verdict::TRANSIENT),
        _ => Some(Verdict::PERMANENT),
    })
}

fn of_end(body: &ReadAhead, is_unary: bool) -> Verdict {
    let said = match body.last() {
        Some(Err(status)) => return registered::verdict(status),
        Some(Ok(frame)) => frame.trailers_ref().and_then(of_status),
        None => None,
    };
    let is_whole = match body.length() {
        0 => !is_unary,
        length => body.end_of_message() == Some(length),
    };
    said.filter(|verdict| is_whole || !verdict.is_ok())
        .unwrap_or(Verdict::TRANSIENT)
}

fn of_status(fields: &HeaderMap) -> Option<Verdict> {
    let status = Status::from_header_map(fields)?;
    Some(match status.code() {
        Code::Ok => Verdict::OK,
        _ => registered::verdict(&status),
    })
}
