//! What the macros expand to. Not public API: it changes with the macro crate,
//! which is pinned to this version.

pub use inventory;

pub use crate::classify::erased::{Registered, refusal};
pub use crate::duration::parse as parse_duration;

#[cfg(feature = "macros")]
mod derive;
#[cfg(feature = "macros")]
mod probe;

#[cfg(feature = "macros")]
pub use self::{derive::*, probe::*};
