//! A policy as it applies to one call.

use std::borrow::Cow;
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use super::revision::RevisionRef;
use super::state::Borrowed;
use super::{KeyId, Overrides, Policy, Settings, Shared, State, keyed};
use crate::control::breaker::Ticket;
use crate::repeatable::Repeatable;
use crate::sandbox::SandboxRef;
use crate::settings::{Bounds, CallLayers, Layer, Switch};
use crate::{Backoff, Breaker, Budget, Criticality, OnRejection};

/// The settings that one call runs under, and the state that it shares.
#[must_use]
pub struct Plan<'p> {
    pub(crate) policy: &'p Policy,
    /// The revision that was in force when the call was made.
    revision: RevisionRef,
    pub(crate) overrides: Option<&'static Overrides>,
    pub(super) keyed: Option<Arc<State>>,
    /// The sandbox that the call was made in. A call may outlast it, and must still
    /// give its probe or token back to the state that it came from.
    pub(crate) sandbox: SandboxRef,
}

/// The state that a policy keeps for one key.
pub struct KeyState(pub(super) Arc<State>);

impl KeyState {
    /// That of a target of `failover`. It has a breaker unless the policy has turned that off.
    pub(crate) fn of_target<K: Hash + ?Sized>(policy: &Policy, target: &K) -> Arc<State> {
        let Self(state) = Self::of(policy, target);
        state.make_target();
        state
    }

    #[inline]
    pub(crate) fn of<K: Hash + ?Sized>(policy: &Policy, key: &K) -> Self {
        Self::new(policy, keyed::hash(key), &|| None, &|| KeyId::of(key))
    }

    fn new(
        policy: &Policy,
        hash: u64,
        label: &dyn Fn() -> Option<Box<str>>,
        id: &dyn Fn() -> KeyId,
    ) -> Self {
        let state = policy.state_for(hash, label).unwrap_or_else(State::no_room);
        state.key_id.get_or_init(id);
        Self(state)
    }
}

impl<'p> Plan<'p> {
    /// `policy` as it stands now.
    #[inline]
    pub fn new(policy: &'p Policy) -> Self {
        let sandbox = SandboxRef::current();
        Self {
            policy,
            revision: policy.shared_in(&sandbox).revisions.current(),
            overrides: None,
            keyed: None,
            sandbox,
        }
    }

    /// Lays per-call settings over the policy's, key by key.
    #[inline]
    pub fn overrides(mut self, overrides: &'static Overrides) -> Self {
        self.overrides = Some(overrides);
        self
    }

    /// Uses the breaker, budget and estimates of a key.
    #[inline]
    pub fn key(mut self, key: KeyState) -> Self {
        self.keyed = Some(key.0);
        self
    }

    /// This plan, with the state of a target.
    pub(crate) fn of_target(&self, target: &Arc<State>) -> Self {
        Self {
            policy: self.policy,
            revision: self.revision.clone(),
            overrides: self.overrides,
            keyed: Some(target.clone()),
            sandbox: self.sandbox.clone(),
        }
    }

    /// `label` is asked only for a new key, and gives it as events may show it.
    #[cfg(any(feature = "reqwest", feature = "tower"))]
    pub(crate) fn set_key(&mut self, hash: u64, label: &dyn Fn() -> Option<Box<str>>) {
        let id = || label().map_or(KeyId::from_hash(hash), |label| KeyId::of(&label));
        self.keyed = Some(KeyState::new(self.policy, hash, label, &id).0);
    }

    pub(crate) fn set_key_value(&mut self, key: impl Hash) {
        self.keyed = Some(KeyState::of(self.policy, &key).0);
    }

    #[inline]
    pub(crate) fn key_id(&self) -> Option<KeyId> {
        self.keyed.as_ref()?.key_id()
    }

    #[inline]
    pub(crate) fn settings(&self) -> &Settings {
        self.revision.settings().unwrap_or(&self.policy.written)
    }

    /// The state of `policy` that this call uses.
    #[inline]
    pub(super) fn shared(&self, policy: &'p Policy) -> &'p Shared {
        policy.shared_in(&self.sandbox)
    }

    /// The state of its key. With no key, or no room for it, the policy's own.
    #[inline]
    pub(crate) fn state(&self) -> &State {
        (self.keyed.as_deref())
            .filter(|state| !state.is_no_room)
            .unwrap_or_else(|| &self.shared(self.policy).unkeyed)
    }

    /// The state that holds the call's breaker, if it has one.
    #[inline]
    pub(crate) fn breaker_state(&self) -> &State {
        self.state_in(self.policy.breaker_owner, |own| &own.breaker_from)
    }

    #[inline]
    pub(super) fn budget_state(&self) -> &State {
        self.state_in(self.policy.budget_owner, |own| &own.budget_from)
    }

    #[inline]
    fn state_in(&self, owner: Option<&'p Policy>, link: fn(&State) -> &Option<Borrowed>) -> &State {
        match owner {
            None => self.state(),
            Some(owner) => match link(self.state()) {
                Some(borrowed) => &borrowed.0,
                None => &self.shared(owner).unkeyed,
            },
        }
    }

    /// The settings of a control that is on. Those of an owner are read afresh, and
    /// copied if a reload could free them.
    #[inline]
    fn control<T: Copy>(
        &self,
        owner: Option<&'p Policy>,
        switch: fn(&Layer) -> &Switch<T>,
    ) -> Option<Cow<'_, T>> {
        let own = switch(&self.settings().layer).get()?;
        let Some(owner) = owner else {
            return Some(Cow::Borrowed(own));
        };
        match self.shared(owner).revisions.current().settings() {
            Some(revised) => switch(&revised.layer).get().copied().map(Cow::Owned),
            None => switch(&owner.written.layer).get().map(Cow::Borrowed),
        }
    }

    pub(super) fn breaker_settings(&self) -> Option<Cow<'_, Breaker>> {
        let of_a_target = || {
            let is_unset = matches!(self.settings().layer.breaker, Switch::Unset);
            (is_unset && self.state().is_target()).then(|| Cow::Owned(Breaker::new()))
        };
        (self.control(self.policy.breaker_owner, |layer| &layer.breaker)).or_else(of_a_target)
    }

    /// The call's breaker. A key that found no room has none: in a shared one,
    /// another key's failures would reject its calls.
    pub(crate) fn breaker(&self) -> Option<(Cow<'_, Breaker>, &State)> {
        if self.keyed.as_ref().is_some_and(|state| state.is_no_room) {
            return None;
        }
        Some((self.breaker_settings()?, self.breaker_state()))
    }

    pub(crate) fn budget(&self) -> Option<(Cow<'_, Budget>, &State)> {
        let budget = self.control(self.policy.budget_owner, |layer| &layer.budget)?;
        Some((budget, self.budget_state()))
    }

    #[inline]
    pub(crate) fn bounds(&self) -> Bounds {
        // Most overrides, and all of the HTTP client's, leave the bounds as they are.
        match self.overrides {
            Some(call) if call.deadline.is_some() || call.attempt_timeout.is_some() => {
                self.layers().bounds()
            }
            _ => self.settings().bounds,
        }
    }

    /// The bounds and the ticket of a first attempt, if nothing but the policy's
    /// own settings and its own closed breaker have a say in them.
    #[inline]
    pub(crate) fn plain_start(&self) -> Option<(Bounds, Ticket)> {
        let settings = self.settings();
        if self.overrides.is_some()
            || settings.prepares_calls
            || self.policy.breaker_owner.is_some()
        {
            return None;
        }
        Some((settings.bounds, self.state().ticket_if_closed()?))
    }

    #[inline]
    fn layers(&self) -> CallLayers<'_> {
        CallLayers {
            policy: &self.policy.written.layer.call,
            attribute: self.overrides,
            configured: self.revision.per_call_keys(),
        }
    }

    #[inline]
    pub(crate) fn attempts(&self) -> u32 {
        if self.sandbox.allows_one_attempt() {
            return 1;
        }
        (self.layers().topmost(|call| call.attempts))
            .unwrap_or(Overrides::new().or_defaults().attempts)
    }

    /// Whether [`attempts`](Self::attempts) leaves out those that end in a server's pushback.
    pub(crate) fn spares_pushbacks(&self) -> bool {
        let spares = (self.layers()).topmost(|call| call.attempts.map(|_| call.spares_pushbacks));
        spares == Some(true) && self.waits()
    }

    #[inline]
    pub(crate) fn repeatable(&self) -> Repeatable {
        self.layers().repeatable()
    }

    pub(crate) fn idle_timeout(&self) -> Option<std::time::Duration> {
        self.layers().topmost(|call| call.idle_timeout)
    }

    pub(crate) fn retries_nested(&self) -> bool {
        (self.layers().topmost(|call| call.retry_nested))
            .unwrap_or(Overrides::new().or_defaults().retry_nested)
    }

    /// Whether the call waits where another would be rejected.
    #[inline]
    pub(crate) fn waits(&self) -> bool {
        let written = self.layers().topmost(|call| call.on_rejection);
        written.unwrap_or(Overrides::new().or_defaults().on_rejection) == OnRejection::Wait
    }

    #[inline]
    pub(crate) fn has_spans(&self) -> bool {
        let written = self.layers().topmost(|call| call.spans);
        written.unwrap_or(Overrides::new().or_defaults().spans)
    }

    pub(crate) fn reset_after(&self) -> Option<Duration> {
        self.layers().topmost(|call| call.reset_after)
    }

    pub(crate) fn max_pushback(&self) -> Option<Duration> {
        self.layers().topmost(|call| call.max_pushback)
    }

    /// The longest pushback that a call with no deadline waits out.
    pub(crate) fn longest_pushback(&self) -> Duration {
        self.max_pushback().unwrap_or_else(|| match self.waits() {
            true => Duration::MAX,
            false => self.backoff().longest_pushback(),
        })
    }

    pub(crate) fn backoff(&self) -> Backoff {
        self.layers().backoff()
    }

    /// Whether work of this level must hold back.
    pub(crate) fn holds_back(&self, level: Criticality) -> bool {
        level == Criticality::Sheddable && self.settings().layer.or_defaults().ambient_criticality
    }
}
