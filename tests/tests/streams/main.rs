//! Streams that are retried and resumed.

mod controls;
#[cfg(feature = "http")]
mod http;
mod jobs;
mod nesting;
mod reopening;
mod signatures;
mod source;
mod time_bounds;
