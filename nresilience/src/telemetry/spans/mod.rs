//! A span for a call, and one inside it for each attempt.
//!
//! The driver keeps them, and enters each while it polls or drops what the span stands for.

#[cfg(not(feature = "tracing"))]
mod absent;
#[cfg(feature = "tracing")]
mod fields;
#[cfg(feature = "tracing")]
mod present;
mod wire;

#[cfg(not(feature = "tracing"))]
pub(crate) use absent::Spans;
#[cfg(feature = "tracing")]
pub(crate) use present::Spans;
pub(crate) use wire::unheard;
#[cfg(any(feature = "reqwest", feature = "tower"))]
pub(crate) use wire::{note_sending, note_status};

/// What each attempt of a call is.
#[allow(
    dead_code,
    reason = "only a client knows more than `Work`, and only spans ask"
)]
pub(crate) enum Subject {
    /// A body that the library cannot see into.
    Work,
    Http {
        /// `None` for one that OpenTelemetry does not know.
        method: Option<&'static str>,
        server: Option<(String, u16)>,
    },
    Grpc {
        /// `package.Service/Method`
        method: String,
    },
}

/// Which attempt of its call an attempt is.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "tracing"), expect(dead_code, reason = "only spans ask"))]
pub(crate) struct AttemptName {
    pub(crate) id: u32,
    pub(crate) number: u32,
    pub(crate) is_hedge: bool,
    /// Where the caller of `failover` listed its target.
    pub(crate) target: Option<u32>,
}
