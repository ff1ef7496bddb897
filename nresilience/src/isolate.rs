//! An operator's hand on the breaker.

use crate::control::breaker::{Circuit, Transition};
use crate::policy::{Plan, State};
use crate::{Policy, telemetry};

impl Policy {
    /// Opens the breaker, for every key, until [`reset`](Self::reset).
    /// Gives `false`, and does nothing, if the policy has no breaker.
    ///
    /// ```
    /// use nresilience::{BreakerState, Policy};
    ///
    /// static SEARCH: Policy = Policy::http().build();
    ///
    /// assert!(SEARCH.isolate());
    /// assert_eq!(SEARCH.status().breaker(), Some(BreakerState::Isolated));
    /// assert!(SEARCH.reset());
    /// assert_eq!(SEARCH.status().breaker(), Some(BreakerState::Closed));
    /// ```
    pub fn isolate(&self) -> bool {
        self.switch_breakers(Circuit::isolate)
    }

    /// Closes the breaker, for every key, and forgets the failures that it has seen.
    /// Gives `false` if the policy has no breaker.
    pub fn reset(&self) -> bool {
        self.switch_breakers(Circuit::reset)
    }

    fn switch_breakers(&self, switch: fn(&mut Circuit) -> Option<Transition>) -> bool {
        if Plan::new(self).breaker().is_none() {
            return false;
        }
        let apply = |state: &State| {
            if let Some(transition) = state.circuit(switch) {
                telemetry::emit(self, state, transition.into(), None);
            }
        };
        // The unkeyed state first: a key that appears meanwhile takes after it.
        let shared = self.breaker_owner().shared();
        apply(&shared.unkeyed);
        shared.keyed.values().iter().for_each(|state| apply(state));
        true
    }
}
