//! Taking permits and holding them, under the bounds of the attempt that the code is in.

mod acquire;
mod by_hand;
#[cfg(any(feature = "reqwest", feature = "tower"))]
mod kept;
mod owned;
mod permits;
#[cfg(any(feature = "reqwest", feature = "tower"))]
mod set;
pub(crate) mod settle;

pub use acquire::Acquire;
#[cfg(feature = "tower")]
pub(crate) use acquire::acquire_by;
pub use by_hand::Permit;
#[cfg(any(feature = "reqwest", feature = "tower"))]
pub(crate) use kept::{KeptPermits, Settlement};
pub use owned::OwnedPermit;
pub use permits::{Held, Permits};
#[cfg(any(feature = "reqwest", feature = "tower"))]
pub(crate) use set::LimiterSet;

pub(crate) use crate::limit::Weighted;
pub use crate::limit::{Claims, Limits};
