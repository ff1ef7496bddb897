//! Why a download ended early.

use crate::http::StatusError;
use crate::http::range::Mismatch;
use crate::http::transport::BoxError;

/// Each has a source with a verdict, so that a call around the download knows whether to start over.
#[derive(Debug, thiserror::Error)]
pub(super) enum Unfinished {
    #[error("the download was cut and cannot resume: {0}")]
    Cut(Mismatch, #[source] BoxError),
    #[error("the download was cut, and could not be reopened")]
    Unreachable(#[source] BoxError),
    #[error("the download was cut, and the request for the rest failed")]
    Refused(#[source] StatusError),
}

impl Unfinished {
    /// The middleware's error is transparent, and would hide what it holds from `source()`.
    pub(super) fn unreachable(error: reqwest_middleware::Error) -> Self {
        Self::Unreachable(match error {
            reqwest_middleware::Error::Reqwest(error) => error.into(),
            reqwest_middleware::Error::Middleware(error) => {
                error.reallocate_into_boxed_dyn_error_without_backtrace()
            }
        })
    }
}
