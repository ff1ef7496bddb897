//! The one executor.
//!
//! [`Execution`] is the only generic part. It holds the attempt's future and
//! runs a call whose first attempt succeeds. Anything else it hands to the
//! `Driver`, which sees the typed values only through `Slots` and so is compiled
//! once for the whole program.
//!
//! An attempt is one future, with its hooks and its classification inside it
//! (`step`). It tells the executor how far it has come through its ambient frame.

mod course;
mod decide;
mod driver;
mod execution;
mod hook;
mod land;
mod nesting;
mod outcome;
mod places;
mod race;
mod recipe;
mod run;
pub mod step;
mod timer;
mod untyped;

pub(crate) use decide::REJECTION_PAUSE;
pub use execution::{Execution, Operation};
use hook::Hook;
pub use outcome::{Outcome, Text};
pub use run::{Reported, Run};
