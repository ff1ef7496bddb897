//! Dependencies that do as they are told.

#[cfg(any(feature = "reqwest", feature = "tower"))]
mod http;
mod outcomes;
mod pieces;
mod steps;
mod stream;

#[cfg(any(feature = "reqwest", feature = "tower"))]
pub use self::http::{HttpScript, ScriptedBody};
pub use outcomes::{Script, ScriptError};
pub use pieces::ScriptedStream;
pub use stream::StreamScript;
