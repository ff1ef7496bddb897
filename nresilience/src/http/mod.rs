//! HTTP responses as verdicts, for any client that uses the types of the `http` crate.
//!
//! | Response | Verdict |
//! |---|---|
//! | 429, 529; 503 with a pushback; 403 with a pushback or no quota left | throttled |
//! | 408; any other 5xx but 501 and 505 | transient |
//! | anything else | Ok as a response, permanent as a [`StatusError`] |
//!
//! On a 4xx or 5xx, `x-should-retry` and `Stripe-Should-Retry` overrule the status.
//! The pushback is `retry-after-ms`, else `Retry-After`, else the time until a
//! quota that is used up resets.

#[cfg(any(feature = "reqwest", feature = "tower"))]
pub(crate) mod client;
mod dialects;
#[cfg(any(feature = "reqwest", feature = "tower"))]
pub(crate) mod names;
mod response;
pub(crate) mod status;
mod time;
#[cfg(any(feature = "reqwest", feature = "tower"))]
pub(crate) mod transport;

#[cfg(any(feature = "reqwest", feature = "tower"))]
pub use client::{RequestHead, RequestOptions, Resilience};
#[cfg(feature = "reqwest")]
pub(crate) use response::Head;
pub use response::{ResponseExt, StatusError};
