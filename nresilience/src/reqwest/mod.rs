//! reqwest's responses and errors as verdicts.

mod classify;

pub use crate::http::ResponseExt;
