//! One attribute makes a call survive its dependency's failures without
//! making them worse.
//!
//! You get retries, deadlines, a retry budget, a circuit breaker, hedging and rate
//! limits that work together. An invalid policy does not compile.
//!
//! ```
//! use nresilience::resilient;
//! use tokio::net::TcpStream;
//!
//! #[resilient(attempts = 5, breaker)]
//! async fn connect(address: &str) -> std::io::Result<TcpStream> {
//!     TcpStream::connect(address).await
//! }
//! ```
//!
//! That tries to connect up to five times, with a growing delay. It gives up at once on a
//! malformed address, and fails fast while an outage keeps the breaker open.
//!
//! - **A retry runs the whole body again, side effects included.** For work that must not
//!   happen twice, write `repeatable = false`.
//! - By default a call has 3 attempts, and 30 s in all. An attempt has 10 s if a retry
//!   could follow it.
//! - An error is retried only if its [`Verdict`] says that a retry can help. Common errors
//!   have one already. Derive [`Classify`](trait@Classify) for your own.
//! - When this process turns an attempt away, through a limiter, a lock or a load shedder,
//!   that is a *refusal*. The call backs off, but the refusal does not count against the
//!   breaker or the retry budget.
//! - An `async fn` runs on tokio, or on any executor with the `any-runtime` feature.
//!   A blocking function needs no runtime.
//!
//! | To | See |
//! |---|---|
//! | say which errors are worth a retry | [`Classify`](trait@Classify), [`register_error!`] |
//! | share a breaker and a budget, or do without the attribute | [`Policy`], [`Policy::run`], [`Policy::run_blocking`] |
//! | retry or resume a stream | [`Policy::stream`], [`Policy::stream_from`] |
//! | tune a control | [`Backoff`], [`Budget`], [`Breaker`], [`Hedge`], [`Ceiling`] |
//! | limit rate or concurrency | [`Limiter`] |
//! | see why a call stopped | [`Failure`], [`Safeguard`], [`Event`], [`health`] |
//! | pass on importance or a deadline | [`Criticality`], [`Deadline`] |
//! | shut down | [`drain`] |
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `macros` (default) | `#[resilient]` and `#[derive(Classify)]` |
//! | `tracing` (default), `metrics` | logs, spans and metrics |
//! | `any-runtime` | async calls on any executor, and on `wasm32-unknown-unknown` |
//! | `anyhow`, `eyre`, `serde_json`, `tokio-postgres`, `ureq` | verdicts for the errors of that crate |
//! | `http`, `reqwest` | verdicts for responses, and a client that follows published quotas |
//! | `reqwest-json`, `reqwest-query`, `reqwest-form`, `reqwest-multipart` | that method on the client's requests |
//! | `tower`, `axum`, `tonic` | client and server layers, errors as responses, gRPC |
//! | `sqlx` | verdicts for SQL, and a safe `commit` |
//! | `redis` | verdicts for its errors, and one rate limit for a fleet |
//! | `serde`, `config` | health that serialises, and policies that change without a deploy |
//! | `testing` | sandboxes, scripts, injected faults and a simulator |

#![cfg_attr(docsrs, feature(doc_cfg))]

// Vocabulary.
mod classify;
mod criticality;
mod duration;
mod elapsed;
mod error;
mod event;
mod failure;
mod invalid;
mod log;
mod repeatable;
mod sync;
mod timestamp;
mod verdict;

// Each layer from here on uses only those before it, which `tests/tests/layers.rs` checks.
mod settings;

mod control;

mod time;

mod sandbox;

mod drain;

mod policy;

mod limit;

mod registry;

mod telemetry;

mod machine;

mod attempt;

mod drive;

#[cfg(feature = "config")]
pub mod config;
pub mod health;
#[cfg(feature = "http")]
pub mod http;
#[cfg(feature = "redis")]
pub mod redis;
#[cfg(feature = "reqwest")]
pub mod reqwest;
#[cfg(feature = "tower")]
pub mod server;
#[cfg(feature = "sqlx")]
pub mod sqlx;
#[cfg(feature = "testing")]
pub mod testing;
#[cfg(feature = "tonic")]
pub mod tonic;
#[cfg(feature = "tower")]
pub mod tower;
#[cfg(feature = "ureq")]
pub mod ureq;

#[doc(hidden)]
#[path = "support/mod.rs"]
pub mod __private;

pub use attempt::permit::{OwnedPermit, Permit};
pub use attempt::{Attempt, Deadline, Scoped, inherit, inherit_blocking};
pub use classify::Classify;
pub use control::backoff::Delays;
pub use control::breaker::BreakerState;
pub use criticality::Criticality;
pub use drain::{drain, is_draining};
pub use drive::{Blocking, Reported, Run, RunStream};
pub use error::{Error, ErrorKind};
pub use event::{Event, EventKind, HedgeGate, WaitReason};
pub use failure::{Failure, Report, Safeguard, StopReason};
pub use invalid::{InvalidPolicy, Problem};
pub use limit::{Limiter, LimiterStatus, Weighted};
pub use log::AttemptRecord;
#[cfg(feature = "macros")]
pub use nresilience_macros::{Classify, resilient};
pub use policy::{Policy, PolicyBuilder, PolicyStatus};
pub use settings::{Backoff, Breaker, Budget, Ceiling, Hedge, Jitter, OnRejection};
pub use verdict::{Verdict, VerdictKind};
