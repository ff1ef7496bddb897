//! Everything about a policy that its calls change.

use super::keyed::Keyed;
use super::live::Live;
use super::{Policy, State};
#[cfg(feature = "testing")]
use crate::testing::{Twins, World};

pub(crate) struct Shared {
    #[cfg(feature = "testing")]
    twins: Twins<Self>,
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
            #[cfg(feature = "testing")]
            twins: Twins::new(),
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
        #[cfg(feature = "testing")]
        if let Some(twin) = self.shared.twins.current(Shared::new) {
            return twin;
        }
        &self.shared
    }

    /// Its state in `world`, wherever the caller is.
    #[cfg(feature = "testing")]
    #[inline]
    pub(super) fn shared_in(&self, world: Option<&World>) -> &Shared {
        world.map_or(&self.shared, |world| {
            self.shared.twins.of(world, Shared::new)
        })
    }
}
