//! The one place where the test kit reaches the rest of the library.
//!
//! Without the `testing` feature every type here is empty and every function does
//! nothing, so no caller needs a `cfg`.

#[cfg(not(feature = "testing"))]
mod absent;
#[cfg(feature = "testing")]
mod faults;
#[cfg(feature = "testing")]
mod per_sandbox;
#[cfg(feature = "testing")]
mod process;
#[cfg(feature = "testing")]
mod state;

#[cfg(not(feature = "testing"))]
pub(crate) use absent::{FaultRule, Injection, PerSandbox, SandboxRef, simulated_task};
#[cfg(feature = "testing")]
pub use faults::Faults;
#[cfg(feature = "testing")]
pub(crate) use {
    faults::{FaultRule, Injection, Rule},
    per_sandbox::PerSandbox,
    process::{SimulatedTask, simulated_task},
    state::{SandboxRef, SandboxState},
};

/// A number in `[0, 1)`, for jitter.
pub(crate) fn random() -> f64 {
    SandboxRef::current().random().unwrap_or_else(fastrand::f64)
}
