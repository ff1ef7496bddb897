//! A stream is one call, whose attempt opens the stream and then reads it.
//!
//! The attempt, a [`Reader`], puts each item in a [`Handover`] and suspends. [`Items`]
//! takes it from there, and polls the call again only when it is asked for the next.

mod checkpoint;
mod handover;
mod items;
mod reader;
#[cfg(feature = "macros")]
mod rest;
mod run;

pub use checkpoint::{Checkpoint, NoCheckpoints};
pub use items::Items;
pub use reader::End;
#[cfg(feature = "macros")]
pub use rest::Rest;
pub use run::RunStream;
#[cfg(feature = "macros")]
pub(crate) use {handover::Handover, reader::Reader, rest::Last};
