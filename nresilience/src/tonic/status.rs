//! A library error as a gRPC status.

use std::sync::Arc;
use std::time::Duration;

use tonic::{Code, Status};

use crate::Error;
use crate::server::response::Answer;
use crate::server::wire;

/// `DeadlineExceeded` for a timeout, `ResourceExhausted` for a refusal,
/// `Unavailable` for an open breaker, and `Internal` for what no retry can mend.
///
/// A pushback becomes `grpc-retry-pushback-ms`. The message names no policy,
/// limiter or setting. The error itself is the status's `source()`, which stays
/// in this process, where a refusal is therefore still self-imposed.
impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let (answer, pushback) = Answer::to(&error);
        let code = match answer {
            Answer::TimedOut => Code::DeadlineExceeded,
            // Some clients take this code for proof that nothing was done.
            Answer::Overloaded if !error.may_have_run() => Code::ResourceExhausted,
            Answer::Overloaded | Answer::Unavailable => Code::Unavailable,
            Answer::Failed => Code::Internal,
        };
        let mut status = Self::new(code, answer.detail());
        if let Some(wait) = pushback {
            let millis = wire::rounded_up(wait, Duration::from_millis(1));
            status
                .metadata_mut()
                .as_mut()
                .insert(wire::GRPC_PUSHBACK, millis);
        }
        status.set_source(Arc::new(error));
        status
    }
}
