//! The one executor.
//!
//! It has three parts, so that little is compiled more than once. [`Execution`]
//! holds the futures of the attempts. `results` holds what they give, and knows
//! only the result's type. The rest is not generic: `lone` runs a first attempt
//! for as long as nothing goes wrong, and the `Driver` does everything else.
//!
//! An attempt is one future, with its hooks and its classification inside it
//! (`step`). It tells the executor how far it has come through its ambient frame.

mod course;
mod decide;
mod driver;
mod execution;
mod hook;
mod land;
mod lone;
mod nesting;
mod outcome;
mod places;
mod race;
mod rare;
mod recipe;
mod results;
mod run;
pub mod step;

pub use course::Overlap;
pub(crate) use decide::REJECTION_PAUSE;
pub use execution::{Execution, Operation};
use hook::Hook;
pub use outcome::{Outcome, Text};
pub use run::{Reported, Run};
