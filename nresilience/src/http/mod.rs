//! HTTP responses as verdicts, for any client that uses the types of the `http` crate.
//!
//! | Response | Verdict |
//! |---|---|
//! | 429, 529; 503 with a pushback; 413 with `Retry-After`; 403 with a pushback or no quota left | throttled |
//! | 408, 421, 425; any 5xx that is not named here | transient |
//! | 508, 511 | permanent |
//! | 501, 505 and anything else | Ok as a response, permanent as a [`StatusError`] |
//!
//! A 429, a 529 and a 403 with a pushback prove that the work was not carried out, unless they
//! say not to retry.
//!
//! On a 4xx or 5xx, `x-should-retry` and `Stripe-Should-Retry` overrule the status. A
//! transient or throttled 5xx that says not to retry is still a failure for the breaker.
//! The pushback is `retry-after-ms`, else `Retry-After`, else the time until a
//! quota that is used up resets.

#[cfg(any(feature = "reqwest", feature = "tower"))]
pub(crate) mod client;
mod dialects;
#[cfg(any(feature = "reqwest", feature = "tower"))]
pub(crate) mod names;
#[cfg(any(feature = "reqwest", feature = "tower"))]
#[cfg_attr(
    not(feature = "reqwest"),
    expect(dead_code, reason = "only reqwest downloads")
)]
pub(crate) mod range;
pub(crate) mod response;
pub(crate) mod status;
mod status_error;
mod time;
#[cfg(any(feature = "reqwest", feature = "tower"))]
pub(crate) mod transport;
mod wait;

#[cfg(any(feature = "reqwest", feature = "tower"))]
pub use client::{BodySource, RequestHead, RequestOptions, Resilience, ResponseView, Settlement};
#[cfg(any(feature = "reqwest", feature = "tower"))]
pub(crate) use response::Head;
pub use response::ResponseExt;
pub use status_error::StatusError;
