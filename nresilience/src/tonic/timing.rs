//! How long one request to a channel may take.

use std::time::Duration;

use http::HeaderMap;
use tonic::metadata::MetadataMap;
use tonic::{Extensions, Request, Status, TimeoutExpired};

use crate::attempt::progress::{self, ProgressHandle};
use crate::attempt::{Outcome, call_deadline, nesting};
use crate::elapsed::Elapsed;
use crate::error::Cause;
use crate::http::client::time_to_upload;
use crate::server::wire;
use crate::settings::Bounds;
use crate::timestamp::Timestamp;
use crate::{Attempt, Error, Verdict, time};

/// What a deadline may lose on its way through a header.
const ROUNDING: Duration = Duration::from_millis(1);

/// The bounds of a policy, as one request changes them.
pub(super) struct Timing {
    pub(super) bounds: Bounds,
    /// When the request's own `grpc-timeout` expires.
    expiry: Option<Timestamp>,
    /// Whether that is a caller's `Deadline`, which says nothing of the server.
    is_inherited: bool,
    is_unary: bool,
}

impl Timing {
    /// For a request of `length` bytes that starts now.
    pub(super) fn start(
        bounds: Bounds,
        headers: &HeaderMap,
        length: usize,
        is_unary: bool,
    ) -> Self {
        let mut this = Self {
            bounds: bounds.extended(Elapsed::at(time_to_upload(length))),
            expiry: None,
            is_inherited: false,
            is_unary,
        };
        if let Some(timeout) = headers.get(wire::GRPC_TIMEOUT).and_then(wire::grpc_timeout) {
            let (expiry, (scope, (_, allowance))) =
                (time::now().plus(timeout), nesting::deadlines());
            (this.bounds, this.expiry) = (bounds.replaced_by(Elapsed::at(timeout)), Some(expiry));
            this.is_inherited = scope <= expiry.plus(ROUNDING);
            // The presets of the calls around it make room for a timeout that is longer than theirs.
            if Elapsed::at(timeout) > allowance {
                ProgressHandle::current().report(expiry);
            }
        }
        this
    }

    fn may_be_silent(&self) -> bool {
        !self.is_unary && self.bounds.timeout_is_preset
    }

    /// Whether neither its caller nor its policy has written a bound that holds for it.
    pub(super) fn is_open_ended(&self) -> bool {
        self.may_be_silent() && self.bounds.deadline_is_preset
    }

    /// Stops a preset's bounds for the rest of this attempt, which may be that of a stream.
    /// They still bound the waits between attempts.
    pub(super) fn lift_preset(&self) {
        if self.may_be_silent() {
            progress::may_be_a_stream();
        }
    }

    /// A server ends a whole stream at its timeout, so only a unary method is sent the policy's.
    pub(super) fn tell_server(&self, headers: &mut HeaderMap) {
        let until = |end: Timestamp| (end != Timestamp::NEVER).then(|| end.since(time::now()));
        let left = match (self.is_unary, self.bounds.timeout_is_preset) {
            (false, _) => self.expiry.and_then(until),
            // That timeout gives way to an attempt that is only slow.
            (true, true) => until(call_deadline()),
            (true, false) => Attempt::current().map(|attempt| attempt.time_left()),
        };
        if let Some(left) = left.filter(|left| *left != Duration::MAX) {
            let metadata = MetadataMap::from_headers(std::mem::take(headers));
            let mut request = Request::from_parts(metadata, Extensions::new(), ());
            set_timeout(&mut request, left);
            *headers = request.into_parts().0.into_headers();
        }
    }

    /// Ends `attempt` as tonic would when the request's own timeout expires.
    pub(super) async fn within_timeout<T>(
        &self,
        attempt: impl Future<Output = Outcome<T, Status>>,
    ) -> Outcome<T, Status> {
        let outcome = match self.expiry {
            Some(expiry) => time::timeout_at(expiry, attempt).await,
            None => Some(attempt.await),
        };
        let mut outcome =
            outcome.unwrap_or_else(|| Outcome::classified(Err(expired()), |_| Verdict::OK));
        if self.is_inherited && outcome.verdict.is_out_of_time() {
            outcome.verdict = outcome.verdict.local();
        }
        outcome
    }

    /// The status of a call that ended in `error`.
    pub(super) fn explain(&self, error: Error) -> Status {
        let has_expired = self.expiry.is_some_and(|expiry| expiry <= time::now());
        match error.cause() {
            Cause::Deadline(_) if has_expired => expired(),
            _ => error.into(),
        }
    }
}

fn expired() -> Status {
    Status::from_error(Box::new(TimeoutExpired(())))
}

/// tonic panics past 11,000 years. Short of `MAX`, a bound is under 300.
pub(super) fn set_timeout(request: &mut Request<()>, left: Duration) {
    // The protocol has no timeout of zero.
    request.set_timeout(left.max(Duration::from_nanos(1)));
}
