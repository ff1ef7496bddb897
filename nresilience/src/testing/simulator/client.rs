//! The caller's side of a simulation.

use std::fmt;
use std::sync::Arc;

use crate::{Limiter, Policy, Verdict};

/// A policy, with the `admit` and `limit` of the function that uses it.
///
/// Each simulated process has a [`Sandbox`](crate::testing::Sandbox) of its own. It starts with
/// fresh state and the settings in the code, and leaves the real state alone.
///
/// ```
/// use nresilience::testing::simulator::Client;
/// use nresilience::{Criticality, Limiter, Policy, Verdict};
///
/// static ORDERS: Policy = Policy::http().ambient_criticality(true).build();
/// static IN_FLIGHT: Limiter = Limiter::concurrency(40);
///
/// fn shed_backfills() -> Verdict {
///     match Criticality::current() < Criticality::Critical && IN_FLIGHT.in_use() >= 30 {
///         true => Verdict::refused(),
///         false => Verdict::OK,
///     }
/// }
///
/// let client = Client::new(&ORDERS).limit(&IN_FLIGHT).admit(shed_backfills);
/// ```
#[derive(Clone)]
#[must_use]
pub struct Client<'a> {
    pub(super) label: String,
    pub(super) policy: &'a Policy,
    pub(super) admit: Arc<dyn Fn() -> Verdict + Send + Sync + 'a>,
    pub(super) limiter: Option<&'a Limiter>,
    pub(super) shares_state: bool,
}

impl<'a> Client<'a> {
    /// Calls under `policy`.
    pub fn new(policy: &'a Policy) -> Self {
        Self {
            label: policy.name().to_owned(),
            policy,
            admit: Arc::new(|| Verdict::OK),
            limiter: None,
            shares_state: false,
        }
    }

    /// What tables and pictures call it. Default: the policy's name.
    pub fn label(mut self, label: impl Into<String>) -> Self {
        self.label = label.into();
        self
    }

    /// Asks `admit` before each attempt. It can read [`Criticality::current`](crate::Criticality::current),
    /// [`Attempt::current`](crate::Attempt::current) and the simulated state of any policy or limiter.
    pub fn admit(mut self, admit: impl Fn() -> Verdict + Send + Sync + 'a) -> Self {
        self.admit = Arc::new(admit);
        self
    }

    /// Makes each attempt hold a permit of `limiter`.
    pub fn limit(mut self, limiter: &'a Limiter) -> Self {
        self.limiter = Some(limiter);
        self
    }

    /// In a [`Graph`](super::Graph), lets a process use one breaker and one budget for all
    /// the services that it calls under this policy, as calls without a key do.
    ///
    /// By default it has one of each for every service, as the HTTP client has for every host.
    pub fn share_state(mut self) -> Self {
        self.shares_state = true;
        self
    }
}

impl<'a> From<&'a Policy> for Client<'a> {
    fn from(policy: &'a Policy) -> Self {
        Self::new(policy)
    }
}

impl fmt::Debug for Client<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("label", &self.label)
            .field("limiter", &self.limiter)
            .finish_non_exhaustive()
    }
}
