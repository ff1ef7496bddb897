//! What the macros expand to. Not public API: it changes with the macro crate,
//! which is pinned to this version.

pub use inventory;

pub use crate::attempt::permit::{Acquire, Claims, Held, Limits, Permits};
pub use crate::attempt::{Outcome, Text, step};
pub use crate::classify::registered::{HasFunction, Registered, RegisteredFunction, Registrable};
pub use crate::drive::stream::{Checkpoint, End, Items, NoCheckpoints};
pub use crate::drive::{Execution, Hedges, NoHedges, Operation, Places, UntypedCall, block_on};
pub use crate::duration::parse as parse_duration;
pub use crate::error::Marker;
pub use crate::limit::Grant;
pub use crate::machine::BodyKind;
pub use crate::policy::KeyState;
pub use crate::policy::{Overrides, Plan};

#[cfg(feature = "macros")]
mod body_only;
#[cfg(feature = "macros")]
mod derive;
#[cfg(feature = "macros")]
mod hook;
#[cfg(feature = "macros")]
mod lent;
#[cfg(feature = "macros")]
mod link;
#[cfg(feature = "macros")]
mod operation;
#[cfg(feature = "macros")]
mod path;
#[cfg(feature = "macros")]
pub mod presets;
#[cfg(feature = "macros")]
mod question_mark;
#[cfg(feature = "macros")]
mod request;
#[cfg(feature = "macros")]
mod returns;
#[cfg(feature = "macros")]
mod shared;
#[cfg(feature = "macros")]
mod stream;
mod type_query;

#[cfg(feature = "macros")]
pub use self::{
    body_only::*, derive::*, hook::*, lent::*, link::*, operation::*, path::*, question_mark::*,
    request::*, returns::*, shared::*, stream::*,
};
pub use type_query::*;
