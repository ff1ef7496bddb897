//! Reading a policy's state.

use std::hash::Hash;
use std::time::Duration;

use super::{Plan, Policy, keyed};
use crate::{BreakerState, time};

/// The state of a policy, or of one of its keys, at one moment.
///
/// Each reading is `None` if the policy does not have that control.
///
/// ```
/// use nresilience::{BreakerState, Policy};
///
/// static SEARCH: Policy = Policy::http().build();
///
/// let status = SEARCH.status();
/// assert_eq!(status.breaker(), Some(BreakerState::Closed));
/// assert_eq!(status.budget_tokens(), Some(30.0));
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PolicyStatus {
    breaker: Option<BreakerState>,
    break_left: Option<Duration>,
    budget_tokens: Option<f64>,
    budget_capacity: Option<f64>,
    hedge_delay: Option<Duration>,
    ceiling: Option<Duration>,
    transient_base: Option<Duration>,
    saturated: Option<bool>,
}

impl PolicyStatus {
    /// The state of the breaker, as the next attempt will find it.
    pub fn breaker(&self) -> Option<BreakerState> {
        self.breaker
    }

    /// The rest of the break, while the breaker is open. A default break may end sooner.
    pub fn break_left(&self) -> Option<Duration> {
        self.break_left
    }

    /// The tokens in the retry budget.
    pub fn budget_tokens(&self) -> Option<f64> {
        self.budget_tokens
    }

    /// The tokens in a full retry budget. Unless `burst` is written, it grows with the traffic.
    pub fn budget_capacity(&self) -> Option<f64> {
        self.budget_capacity
    }

    /// How long an attempt runs before it is hedged, once that is measured.
    pub fn hedge_delay(&self) -> Option<Duration> {
        self.hedge_delay
    }

    /// How long an attempt runs before the ceiling cuts it, once that is measured.
    pub fn ceiling(&self) -> Option<Duration> {
        self.ceiling
    }

    /// The first delay after a transient failure, before jitter, if the backoff has a
    /// [`latency_multiple`](crate::Backoff::latency_multiple).
    pub fn transient_base(&self) -> Option<Duration> {
        self.transient_base
    }

    /// Whether, in the last second, the runtime has woken one of the policy's calls later than its
    /// [`max_runtime_lag`](crate::PolicyBuilder::max_runtime_lag) allows.
    pub fn saturated(&self) -> Option<bool> {
        self.saturated
    }

    /// The share of the retry budget that is spent.
    pub(crate) fn budget_used(&self) -> Option<f64> {
        Some(1.0 - self.budget_tokens? / self.budget_capacity?)
    }

    pub(crate) fn of(plan: &Plan<'_>) -> Self {
        let now = time::now();
        let (layer, state) = (&plan.settings().layer, plan.state());
        let circuit = (plan.breaker()).map(|(_, state)| {
            state.circuit(|circuit| (circuit.state(now), circuit.break_left(now)))
        });
        let level = (plan.budget())
            .map(|(budget, state)| state.bucket(|bucket| bucket.level(&budget, now)));
        Self {
            breaker: circuit.map(|(state, _)| state),
            break_left: circuit.and_then(|(_, left)| left),
            budget_tokens: level.map(|level| level.tokens),
            budget_capacity: level.map(|level| level.capacity),
            hedge_delay: (layer.hedge.get()).and_then(|hedge| {
                state.latency(|latency| hedge.delay(&mut latency.for_hedge, now))
            }),
            ceiling: (layer.ceiling.get()).and_then(|ceiling| {
                state.latency(|latency| ceiling.height(&mut latency.for_ceiling, now))
            }),
            transient_base: (plan.backoff().follows_latency()).then(|| {
                let backoff = plan.measured_backoff(now);
                backoff.or_defaults().transient_base.min(backoff.cap())
            }),
            saturated: plan.max_runtime_lag().map(|_| plan.is_saturated(now)),
        }
    }
}

impl Policy {
    /// The state that calls without a key share. Reading it takes no probe.
    pub fn status(&self) -> PolicyStatus {
        PolicyStatus::of(&Plan::new(self))
    }

    /// The state of one key, if the policy holds any for it.
    pub fn status_of<K: Hash + ?Sized>(&self, key: &K) -> Option<PolicyStatus> {
        let mut plan = Plan::new(self);
        plan.keyed = Some(self.shared().keyed.get(keyed::hash(key))?);
        Some(PolicyStatus::of(&plan))
    }

    /// Visits the state that calls without a key share, and then that of each key.
    pub(crate) fn each_state(&self, mut visit: impl FnMut(&Plan<'_>)) {
        let mut plan = Plan::new(self);
        visit(&plan);
        for state in self.shared().keyed.values() {
            plan.keyed = Some(state);
            visit(&plan);
        }
    }

    /// How many keys it holds state for.
    pub fn key_count(&self) -> usize {
        self.shared().keyed.len()
    }
}
