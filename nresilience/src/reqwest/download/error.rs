//! Why a download ended early.

use std::error::Error;
use std::fmt;

use crate::http::StatusError;
use crate::http::range::Mismatch;
use crate::http::transport::BoxError;

/// Each has a source with a verdict, so that a call around the download knows whether to start over.
#[derive(Debug)]
pub(super) enum Unfinished {
    Cut(Mismatch, BoxError),
    Unreachable(BoxError),
    Refused(StatusError),
}

impl fmt::Display for Unfinished {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cut(mismatch, _) => {
                write!(f, "the download was cut and cannot resume: {mismatch}")
            }
            Self::Unreachable(_) => f.write_str("the download was cut, and could not be reopened"),
            Self::Refused(_) => {
                f.write_str("the download was cut, and the request for the rest failed")
            }
        }
    }
}

impl Error for Unfinished {
    /// reqwest adds the same message each time that a body is wrapped. Only the last is kept.
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        let mut source: &(dyn Error + 'static) = match self {
            Self::Cut(_, source) | Self::Unreachable(source) => &**source,
            Self::Refused(source) => source,
        };
        let text = source.to_string();
        while let Some(next) = source.source().filter(|next| next.to_string() == text) {
            source = next;
        }
        Some(source)
    }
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
