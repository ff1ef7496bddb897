//! Calls to a dependency that survive its failures without making them worse.

mod classify;
mod duration;
mod error;
mod verdict;

#[doc(hidden)]
#[path = "support/mod.rs"]
pub mod __private;

pub use classify::Classify;
pub use error::{Error, ErrorKind};
#[cfg(feature = "macros")]
pub use nresilience_macros::*;
pub use verdict::{Verdict, VerdictKind};
