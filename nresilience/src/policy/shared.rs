//! Everything about a policy that its calls change.

use super::keyed::Keyed;
use super::revision::Revisions;
#[cfg(any(feature = "metrics", feature = "tracing"))]
use super::slot::Slot;
use super::{Policy, State};
use crate::control::saturation::Saturation;
use crate::sandbox::{PerSandbox, SandboxRef};

pub(crate) struct Shared {
    in_sandbox: PerSandbox<Self>,
    pub(crate) unkeyed: State,
    pub(crate) keyed: Keyed<State>,
    pub(super) revisions: Revisions,
    /// It is of this process, so all keys have the same.
    pub(super) saturation: Saturation,
    #[cfg(feature = "tracing")]
    pub(crate) warnings: Slot,
    #[cfg(feature = "metrics")]
    pub(crate) series: Slot,
}

impl Shared {
    pub(crate) const fn new() -> Self {
        Self {
            in_sandbox: PerSandbox::new(),
            unkeyed: State::new(),
            keyed: Keyed::new(),
            revisions: Revisions::new(),
            saturation: Saturation::new(),
            #[cfg(feature = "tracing")]
            warnings: Slot::new(),
            #[cfg(feature = "metrics")]
            series: Slot::new(),
        }
    }
}

impl Policy {
    /// Its state, or in a sandbox the stand-in for it.
    #[inline]
    pub(crate) fn shared(&self) -> &Shared {
        self.shared_in(&SandboxRef::current())
    }

    /// The policy whose budget or breaker it shares, if that has the same name.
    #[cfg(feature = "tracing")]
    pub(crate) fn sharing_namesake(&self) -> Option<&Self> {
        let mut owners = [self.budget_owner, self.breaker_owner]
            .into_iter()
            .flatten();
        owners.find(|owner| owner.name() == self.name())
    }

    /// Its state in `sandbox`, wherever the caller is.
    #[inline]
    pub(super) fn shared_in(&self, sandbox: &SandboxRef) -> &Shared {
        (self.shared.in_sandbox.get(sandbox, Shared::new)).unwrap_or(&self.shared)
    }
}
