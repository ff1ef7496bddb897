//! Testing code that uses a policy, and rehearsing incidents.
//!
//! Turn on the `testing` feature in `[dev-dependencies]`.
//!
//! | To | Use |
//! |---|---|
//! | keep tests that share a `static` apart, or skip their delays | [`Sandbox`] |
//! | see what a call did | [`Sandbox::record`] |
//! | stand in for a dependency | [`Script`] |
//! | stand in for a stream | [`StreamScript`] |
//! | stand in for an HTTP server | `HttpScript`, with the `reqwest` or the `tower` feature |
//! | make a working dependency fail or lag | [`Sandbox::inject`] |
//! | see what a policy will do in an incident | [`simulator`] |
//!
//! ```
//! use nresilience::testing::{Sandbox, Script};
//! use nresilience::{Policy, Verdict};
//!
//! static PAYMENTS: Policy = Policy::http().name("payments").attempts(4).build();
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
//! // In a `#[tokio::test(start_paused = true)]`:
//! let events = Sandbox::start().record();
//! let bank = Script::new().fail(Verdict::TRANSIENT).times(2).hang().succeed(42);
//!
//! assert_eq!(PAYMENTS.run(|| bank.play()).await.unwrap(), 42);
//! assert_eq!(bank.calls(), 4);
//! assert_eq!(events.delays().len(), 3);
//! # }
//! ```

mod recorder;
mod sandbox;
mod script;
pub mod simulator;

pub use crate::sandbox::Faults;
pub use recorder::{Recorded, Recorder};
pub use sandbox::Sandbox;
#[cfg(any(feature = "reqwest", feature = "tower"))]
pub use script::{HttpScript, ScriptedBody};
pub use script::{Script, ScriptError, ScriptedStream, StreamScript};
