//! Everything about a policy that its calls change.

use super::keyed::Keyed;
use super::live::Live;
use super::{Policy, State};

pub(crate) struct Shared {
    pub(crate) unkeyed: State,
    pub(crate) keyed: Keyed<State>,
    pub(crate) live: Live,
}

impl Shared {
    pub(crate) const fn new() -> Self {
        Self {
            unkeyed: State::new(),
            keyed: Keyed::new(),
            live: Live::new(),
        }
    }
}

impl Policy {
    #[inline]
    pub(crate) fn shared(&self) -> &Shared {
        &self.shared
    }
}
