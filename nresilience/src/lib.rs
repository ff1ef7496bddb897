//! Calls to a dependency that survive its failures without making them worse.

// Vocabulary.
mod classify;
mod criticality;
mod duration;
mod error;
mod event;
mod failure;
mod invalid;
mod log;
mod moment;
mod sync;
mod verdict;

// Each layer from here on uses only those before it.
mod control;

mod clock;
mod policy;

mod ambient;
mod drain;
mod isolate;
mod telemetry;

mod call;
mod limit;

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

#[doc(hidden)]
#[path = "support/mod.rs"]
pub mod __private;

pub use ambient::{Attempt, Deadline, Scoped, inherit};
pub use call::{Reported, Run};
pub use classify::Classify;
pub use control::backoff::{Backoff, Jitter};
pub use control::breaker::{Breaker, BreakerState};
pub use control::budget::Budget;
pub use control::ceiling::Ceiling;
pub use control::hedge::Hedge;
pub use criticality::Criticality;
pub use drain::{drain, is_draining};
pub use error::{Error, ErrorKind};
pub use event::{Event, EventKind, HedgeGate};
pub use failure::{Failure, Report, StopReason};
pub use invalid::{InvalidPolicy, Problem};
pub use limit::{Limiter, Permit, Weighted};
pub use log::AttemptRecord;
#[cfg(feature = "macros")]
pub use nresilience_macros::*;
pub use policy::{Policy, PolicyBuilder, Status};
pub use verdict::{Verdict, VerdictKind};
