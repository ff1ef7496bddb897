//! An operator's hand on the breaker.

use super::Error;
use crate::control::breaker::{Circuit, Transition};
use crate::policy::{Plan, State};
use crate::{Policy, telemetry};

impl Policy {
    /// Opens the breaker, for every key, until [`reset`](Self::reset).
    ///
    /// ```
    /// use nresilience::{BreakerState, Policy};
    ///
    /// static SEARCH: Policy = Policy::http().build();
    ///
    /// SEARCH.isolate()?;
    /// assert_eq!(SEARCH.status().breaker(), Some(BreakerState::Isolated));
    /// SEARCH.reset()?;
    /// assert_eq!(SEARCH.status().breaker(), Some(BreakerState::Closed));
    /// # Ok::<(), nresilience::health::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the policy has no breaker.
    pub fn isolate(&self) -> Result<(), Error> {
        self.switch_breakers(Circuit::isolate)
    }

    /// Closes the breaker, for every key, and forgets the failures that it has seen.
    ///
    /// # Errors
    ///
    /// If the policy has no breaker.
    pub fn reset(&self) -> Result<(), Error> {
        self.switch_breakers(Circuit::reset)
    }

    fn switch_breakers(&self, switch: fn(&mut Circuit) -> Option<Transition>) -> Result<(), Error> {
        if Plan::new(self).breaker().is_none() {
            return Err(Error::NoBreaker {
                name: self.name().into(),
            });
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
        Ok(())
    }
}
