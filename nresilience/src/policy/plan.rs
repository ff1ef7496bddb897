//! A policy as it applies to one call.

use std::hash::Hash;
use std::sync::Arc;

use super::layer::Settings;
use super::overrides::Bounds;
use super::{Overrides, Policy, Shared, State, keyed};
#[cfg(feature = "testing")]
use crate::testing::World;
use crate::{Backoff, Breaker, Budget, Criticality};

/// The settings that one call runs under, and the state that it shares.
#[must_use]
pub struct Plan<'p> {
    pub(crate) policy: &'p Policy,
    pub(crate) settings: &'p Settings,
    overrides: Option<&'static Overrides>,
    pub(super) keyed: Option<Arc<State>>,
    pub(crate) exclusive: bool,
    /// The sandbox that the call was made in. A call may outlast it, and must still
    /// give its probe or token back to the state that it came from.
    #[cfg(feature = "testing")]
    pub(crate) world: Option<Arc<World>>,
}

impl<'p> Plan<'p> {
    /// `policy` as it stands now.
    #[inline]
    pub fn new(policy: &'p Policy) -> Self {
        Self {
            policy,
            settings: policy.settings(),
            overrides: None,
            keyed: None,
            exclusive: false,
            #[cfg(feature = "testing")]
            world: World::current(),
        }
    }

    /// Lays per-call settings over the policy's, key by key.
    #[inline]
    pub fn overrides(mut self, overrides: &'static Overrides) -> Self {
        self.overrides = Some(overrides);
        self
    }

    /// Uses the breaker, budget and estimates of `key`.
    pub fn key<K: Hash + ?Sized>(mut self, key: &K) -> Self {
        self.set_key(keyed::hash(key), &|| None);
        self
    }

    /// Attempts must run one at a time.
    #[inline]
    pub fn exclusive(mut self) -> Self {
        self.exclusive = true;
        self
    }

    /// `label` is asked only for a new key, and gives it as events may show it.
    pub(crate) fn set_key(&mut self, hash: u64, label: &dyn Fn() -> Option<Box<str>>) {
        self.keyed = self.policy.state_for(hash, label);
    }

    /// The state of `policy` that this call uses.
    #[inline]
    fn shared(&self, policy: &'p Policy) -> &'p Shared {
        #[cfg(feature = "testing")]
        return policy.shared_in(self.world.as_deref());
        #[cfg(not(feature = "testing"))]
        policy.shared()
    }

    #[inline]
    pub(crate) fn state(&self) -> &State {
        self.keyed
            .as_deref()
            .unwrap_or_else(|| &self.shared(self.policy).unkeyed)
    }

    #[inline]
    pub(crate) fn breaker(&self) -> Option<(&Breaker, &State)> {
        let own = self.settings.layer.breaker.get()?;
        let Some(owner) = self.policy.breaker_owner else {
            return Some((own, self.state()));
        };
        let state = self.state().breaker_from.as_deref();
        Some((
            owner.settings().layer.breaker.get()?,
            state.unwrap_or(&self.shared(owner).unkeyed),
        ))
    }

    #[inline]
    pub(crate) fn budget(&self) -> Option<(&Budget, &State)> {
        let own = self.settings.layer.budget.get()?;
        let Some(owner) = self.policy.budget_owner else {
            return Some((own, self.state()));
        };
        let state = self.state().budget_from.as_deref();
        Some((
            owner.settings().layer.budget.get()?,
            state.unwrap_or(&self.shared(owner).unkeyed),
        ))
    }

    #[inline]
    pub(crate) fn bounds(&self) -> Bounds {
        match self.overrides {
            None => self.settings.bounds,
            Some(overrides) => overrides.bounds_over(&self.settings.layer.call),
        }
    }

    fn per_call<T>(&self, get: fn(&Overrides) -> Option<T>) -> Option<T> {
        self.overrides
            .and_then(get)
            .or_else(|| get(&self.settings.layer.call))
    }

    /// The rule by which the sandbox injects faults into its attempts.
    #[cfg(feature = "testing")]
    #[inline]
    pub(crate) fn faults(&self) -> Option<crate::testing::RuleNumber> {
        self.world.as_ref()?.rule_for(self.policy.name())
    }

    /// Whether delays and pauses are served, which only a sandbox turns off.
    pub(crate) fn serves_delays(&self) -> bool {
        #[cfg(feature = "testing")]
        if self.world.as_deref().is_some_and(World::skips_delays) {
            return false;
        }
        true
    }

    pub(crate) fn attempts(&self) -> u32 {
        #[cfg(feature = "testing")]
        if self.world.as_deref().is_some_and(World::allows_one_attempt) {
            return 1;
        }
        self.per_call(|call| call.attempts).unwrap_or(3)
    }

    #[inline]
    pub(crate) fn is_repeatable(&self) -> bool {
        self.per_call(|call| call.repeatable).unwrap_or(true)
    }

    pub(crate) fn retries_nested(&self) -> bool {
        self.per_call(|call| call.retry_nested).unwrap_or(false)
    }

    pub(crate) fn backoff(&self) -> Backoff {
        let base = &self.settings.layer.call.backoff;
        self.overrides
            .map_or(*base, |overrides| overrides.backoff.over(base))
    }

    /// Whether work of this level must hold back.
    pub(crate) fn holds_back(&self, level: Criticality) -> bool {
        level == Criticality::Sheddable && self.settings.layer.ambient_criticality == Some(true)
    }
}
