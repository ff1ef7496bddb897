//! Everything about a policy that its calls change.

use super::keyed::Keyed;
use super::live::Live;
use super::{Policy, State};
use crate::sandbox::{PerSandbox, SandboxRef};

pub(crate) struct Shared {
    in_sandbox: PerSandbox<Self>,
    pub(crate) unkeyed: State,
    pub(crate) keyed: Keyed<State>,
    #[cfg_attr(
        not(any(feature = "config", feature = "metrics", feature = "tracing")),
        expect(dead_code, reason = "it is empty without these features")
    )]
    pub(crate) live: Live,
}

impl Shared {
    pub(crate) const fn new() -> Self {
        Self {
            in_sandbox: PerSandbox::new(),
            unkeyed: State::new(),
            keyed: Keyed::new(),
            live: Live::new(),
        }
    }
}

impl Policy {
    /// Its state, or in a sandbox the stand-in for it.
    #[inline]
    pub(crate) fn shared(&self) -> &Shared {
        self.shared_in(&SandboxRef::current())
    }

    /// Its state in `sandbox`, wherever the caller is.
    #[inline]
    pub(super) fn shared_in(&self, sandbox: &SandboxRef) -> &Shared {
        (self.shared.in_sandbox.get(sandbox, Shared::new)).unwrap_or(&self.shared)
    }
}
