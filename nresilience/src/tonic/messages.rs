//! Failures that show only in the words of a gRPC library.
//!
//! Only the beginning of a message is compared, so that nothing a handler quotes can
//! pass for one. h2's errors go by their words too: to name their type would add an
//! HTTP/2 stack to every build.

use crate::classify::erased::{Erased, chain};
use crate::http::transport::says;

/// How tonic reports an answer that ends inside a message, before its trailers, or
/// before its one message.
const CUT_SHORT: &[&str] = &[
    "Unexpected EOF decoding stream.",
    "protocol error: missing grpc-status trailer",
    "Missing response message.",
];

/// What Go and the C core put before their messages.
const LABELS: &[&str] = &["grpc: ", "SERVER: ", "CLIENT: "];

/// How each library reports a message above its limit, in lower case.
const TOO_LARGE: &[&str] = &[
    // Go, the C core and Node
    "received message larger than max",
    "received message after decompression larger than max",
    "message after decompression larger than max",
    "trying to send message larger than max",
    "sent message larger than max",
    "message too large (",
    // Java
    "grpc message exceeds maximum size",
    "compressed grpc message exceeds maximum size",
    "decompressed grpc message exceeds maximum size",
    // .NET
    "received message exceeds the maximum configured message size",
    "sending message exceeds the maximum configured message size",
    // tonic
    "error decompressing: size limit",
    "cannot return body with more than 4gb",
];

const REFUSED_STREAM: &str =
    "stream error received: refused stream before processing any application logic";

/// h2 gives it only to the streams above the last that the server says it may process.
/// The server's debug data may follow.
const GRACEFUL_GOAWAY: &str = "connection error received: not a result of an error";

/// All that a client learns of a timeout in a tonic server, whose code is `Cancelled`.
pub(super) fn is_server_timeout(message: &str) -> bool {
    message == "Timeout expired"
}

pub(super) fn is_cut_short(message: &str) -> bool {
    CUT_SHORT.iter().any(|start| message.starts_with(start))
}

pub(super) fn is_too_large(message: &str) -> bool {
    let unlabelled = LABELS.iter().find_map(|label| message.strip_prefix(label));
    let message = unlabelled.unwrap_or(message).to_ascii_lowercase();
    TOO_LARGE.iter().any(|start| message.starts_with(start))
}

/// Whether this side reset the stream.
pub(super) fn is_reset_here(source: &Erased) -> bool {
    says(source, |text| text.starts_with("stream error sent by user"))
}

/// Whether the error that came in place of an answer promises that no handler has run.
/// Once an answer has begun, hyper reports an error of the body instead.
pub(super) fn is_unprocessed(source: &Erased) -> bool {
    let from_hyper = chain(source).skip_while(|link| !link.is::<hyper::Error>());
    let texts: Vec<_> = from_hyper.map(ToString::to_string).collect();
    let [error, cause] = &texts[..] else {
        return false;
    };
    match &**error {
        "http2 error" => cause == REFUSED_STREAM || cause.starts_with(GRACEFUL_GOAWAY),
        // hyper still had the request when the connection ended.
        "operation was canceled" => {
            cause == "connection closed" || cause == "connection was not ready"
        }
        _ => false,
    }
}
