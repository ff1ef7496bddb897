//! An attempt from the inside: the context that it runs in, its steps and its hooks.

mod context;
mod current;
mod deadline;
#[cfg(any(feature = "tower", feature = "testing"))]
pub(crate) mod handler;
pub(crate) mod hook;
pub(crate) mod hook_slots;
pub(crate) mod nesting;
#[cfg(feature = "redis")]
pub(crate) mod notice;
mod origin;
mod outcome;
pub(crate) mod permit;
pub(crate) mod progress;
mod scope;
mod shared_footprint;
pub mod step;
pub(crate) mod steps_future;

pub(crate) use context::{Entered, Frame, call_deadline, is_last_chance, target};
pub(crate) use context::{deadline_is_callers, waits_for_rejection};
pub use current::Attempt;
pub use deadline::Deadline;
pub(crate) use nesting::{is_timed_out, queue_deadline};
pub(crate) use origin::Origin;
#[cfg(feature = "macros")]
pub(crate) use outcome::verdict_of_error;
pub use outcome::{Outcome, Text};
pub use scope::{Scoped, inherit, inherit_blocking};
pub(crate) use shared_footprint::SharedFootprint;
