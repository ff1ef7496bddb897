//! The presets, built. The compiler works a constant out once, however many functions use it.
#![expect(
    non_upper_case_globals,
    reason = "each has the name of its constructor"
)]
#![expect(
    clippy::declare_interior_mutable_const,
    reason = "each use makes a new static"
)]

use crate::Policy;

pub const builder: Policy = Policy::builder().build();
pub const http: Policy = Policy::http().build();
pub const database: Policy = Policy::database().build();
pub const batch: Policy = Policy::batch().build();
pub const forever: Policy = Policy::forever().build();
