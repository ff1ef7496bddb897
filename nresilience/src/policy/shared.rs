//! Everything about a policy that its calls change.

use std::sync::atomic::AtomicBool;

use super::keyed::Keyed;
use super::{Policy, State};

pub(crate) struct Shared {
    pub(crate) unkeyed: State,
    pub(crate) keyed: Keyed<State>,
    #[cfg_attr(
        not(feature = "tracing"),
        expect(dead_code, reason = "only the log reads it")
    )]
    pub(crate) warned_of_nesting: AtomicBool,
}

impl Shared {
    pub(crate) const fn new() -> Self {
        Self {
            unkeyed: State::new(),
            keyed: Keyed::new(),
            warned_of_nesting: AtomicBool::new(false),
        }
    }
}

impl Policy {
    #[inline]
    pub(crate) fn shared(&self) -> &Shared {
        &self.shared
    }
}
