//! The server side of a call, for axum, tonic and hyper.
//!
//! - [`AmbientLayer`] makes the caller's deadline and criticality ambient in the handler,
//!   and can [tell the caller not to retry](AmbientLayer::send_retry_advice).
//! - [`LimitLayer`] refuses the requests that a [`Limiter`](crate::Limiter) has no permit for.
//! - An [`Error`](crate::Error) converts into an `http::Response`, and with the
//!   `axum` feature is `IntoResponse`. [`HandlerError`] does the same for one inside any other error.
//!
//! ```
//! use axum::{Router, routing::get};
//! use nresilience::server::{AmbientLayer, LimitLayer};
//! use nresilience::{Criticality, Limiter};
//!
//! static REQUESTS: Limiter = Limiter::concurrency(100);
//!
//! let app: Router = Router::new()
//!     .route("/", get(|| async { Criticality::current().to_string() }))
//!     .layer(LimitLayer::new(&REQUESTS))
//!     .layer(AmbientLayer::new());
//! ```

mod advice;
mod ambient;
mod body;
mod handler_error;
mod limit;
pub(crate) mod response;
pub(crate) mod wire;

pub use advice::{AdviceBody, AdviceFuture, AdviceService, RetryAdvice};
pub use ambient::{AmbientLayer, AmbientService};
pub use body::LimitBody;
pub use handler_error::HandlerError;
pub use limit::{LimitFuture, LimitLayer, LimitService};
