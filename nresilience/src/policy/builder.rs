//! Building a policy, at compile time or at run time.

use std::time::Duration;

use super::layer::{Layer, Settings, Switch};
use super::overrides::per_call_setters;
use super::{Listener, Name, Policy, Shared};
use crate::invalid::Problems;
use crate::{Backoff, Breaker, Budget, Ceiling, Event, Hedge, InvalidPolicy};

/// The settings of a [`Policy`] that is not built yet. Every method is `const`.
///
/// Start from [`Policy::builder`], [`Policy::http`] or [`Policy::database`]. Keys
/// that are left out keep the preset's value.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct PolicyBuilder {
    preset: &'static Layer,
    written: Layer,
    name: Name,
    listener: Option<fn(&Event<'_>)>,
    budget_owner: Option<&'static Policy>,
    breaker_owner: Option<&'static Policy>,
    #[cfg(feature = "metrics")]
    host_labels: bool,
}

impl PolicyBuilder {
    pub(super) const fn new(name: &'static str, preset: &'static Layer) -> Self {
        Self {
            preset,
            written: Layer::EMPTY,
            name: Name::Given(name),
            listener: None,
            budget_owner: None,
            breaker_owner: None,
            #[cfg(feature = "metrics")]
            host_labels: false,
        }
    }

    /// The name in errors, events and metrics. Default: the preset's.
    pub const fn name(mut self, name: &'static str) -> Self {
        self.name = Name::Given(name);
        self
    }

    /// Names the policy after its function, whose path is known only at run time.
    #[doc(hidden)]
    pub const fn __path(mut self, path: fn() -> &'static str) -> Self {
        self.name = Name::Path(path);
        self
    }

    per_call_setters!(written.call);

    /// Limits retries and hedges to a share of the successes. On in every preset.
    pub const fn budget(mut self, budget: Budget) -> Self {
        (self.written.budget, self.budget_owner) = (Switch::On(budget), None);
        self
    }

    /// Lets every call use all its attempts, however many other calls fail.
    pub const fn no_budget(mut self) -> Self {
        (self.written.budget, self.budget_owner) = (Switch::Off, None);
        self
    }

    /// Shares the retry budget of `other`, settings and tokens.
    pub const fn budget_of(mut self, other: &'static Policy) -> Self {
        self.written.budget = Switch::On(Budget::new());
        self.budget_owner = Some(match other.budget_owner {
            Some(owner) => owner,
            None => other,
        });
        self
    }

    /// Stops calling a dependency that is down. On in the `"http"` preset.
    pub const fn breaker(mut self, breaker: Breaker) -> Self {
        (self.written.breaker, self.breaker_owner) = (Switch::On(breaker), None);
        self
    }

    /// Turns the breaker off.
    pub const fn no_breaker(mut self) -> Self {
        (self.written.breaker, self.breaker_owner) = (Switch::Off, None);
        self
    }

    /// Shares the breaker of `other`, settings and state.
    pub const fn breaker_of(mut self, other: &'static Policy) -> Self {
        self.written.breaker = Switch::On(Breaker::new());
        self.breaker_owner = Some(match other.breaker_owner {
            Some(owner) => owner,
            None => other,
        });
        self
    }

    /// Starts a second attempt beside a slow one. Off by default.
    pub const fn hedge(mut self, hedge: Hedge) -> Self {
        self.written.hedge = Switch::On(hedge);
        self
    }

    /// Turns hedging off.
    pub const fn no_hedge(mut self) -> Self {
        self.written.hedge = Switch::Off;
        self
    }

    /// Gives up early on an attempt that is far slower than usual. Off by default.
    pub const fn ceiling(mut self, ceiling: Ceiling) -> Self {
        self.written.ceiling = Switch::On(ceiling);
        self
    }

    /// Turns the ceiling off.
    pub const fn no_ceiling(mut self) -> Self {
        self.written.ceiling = Switch::Off;
        self
    }

    /// Whether to obey a nearer [`Deadline`](crate::Deadline) from a scope or an
    /// enclosing attempt. Default: `false`.
    ///
    /// A deadline that has passed fails the call without an attempt. A cut by a
    /// scope's deadline is no evidence against the dependency.
    pub const fn ambient_deadline(mut self, on: bool) -> Self {
        self.written.ambient_deadline = Some(on);
        self
    }

    /// Whether [`Sheddable`](crate::Criticality::Sheddable) work leaves half the
    /// retry budget to others, and is never hedged. Default: `false`.
    pub const fn ambient_criticality(mut self, on: bool) -> Self {
        self.written.ambient_criticality = Some(on);
        self
    }

    /// How many values of [`key`](crate::Run::key) have state of their own. Default: 1,024.
    pub const fn max_keys(mut self, max_keys: u32) -> Self {
        self.written.max_keys = Some(max_keys);
        self
    }

    /// The listener for this policy's events. For a closure that captures, see
    /// [`Policy::with_listener`].
    pub const fn on_event(mut self, listener: fn(&Event<'_>)) -> Self {
        self.listener = Some(listener);
        self
    }

    /// Whether its counters and histograms have a `host` label, where it keeps
    /// state for each host. Default: `false`.
    ///
    /// Each host then costs the recorder memory for good, so turn it on only if the
    /// hosts are few and are not chosen by your users.
    #[cfg(feature = "metrics")]
    pub const fn host_labels(mut self, on: bool) -> Self {
        self.host_labels = on;
        self
    }

    /// Builds the policy. In a `static`, an invalid one is a compile error.
    ///
    /// # Panics
    ///
    /// If the policy is invalid. For values known only at run time, use
    /// [`try_build`](Self::try_build).
    #[track_caller]
    pub const fn build(self) -> Policy {
        self.problems().refuse(None);
        self.assemble()
    }

    /// Builds the policy from values known only at run time.
    ///
    /// # Errors
    ///
    /// Lists everything that is wrong with it.
    pub fn try_build(self) -> Result<Policy, InvalidPolicy> {
        self.problems().into_result().map(|()| self.assemble())
    }

    /// Panics with the first problem that blames `key`.
    #[doc(hidden)]
    #[track_caller]
    pub const fn __check(&self, key: &str) {
        self.problems().refuse(Some(key));
    }

    const fn problems(&self) -> Problems {
        let mut problems = Problems::new();
        self.written.check(self.preset, &mut problems);
        problems.add_if(
            matches!(self.name, Name::Given(name) if name.is_empty()),
            "name",
            "a policy's `name` cannot be empty",
        );
        problems.add_if(
            matches!(self.budget_owner, Some(owner) if !owner.written.layer.budget.is_on()),
            "budget_of",
            "`budget_of` names a policy that has no budget: give it one",
        );
        problems.add_if(
            matches!(self.breaker_owner, Some(owner) if !owner.written.layer.breaker.is_on()),
            "breaker_of",
            "`breaker_of` names a policy that has no breaker: give it one",
        );
        problems
    }

    const fn assemble(self) -> Policy {
        Policy {
            written: Settings::new(self.written.over(self.preset)),
            name: self.name,
            owned_name: None,
            listener: match self.listener {
                Some(listener) => Some(Listener::Function(listener)),
                None => None,
            },
            budget_owner: self.budget_owner,
            breaker_owner: self.breaker_owner,
            #[cfg(feature = "metrics")]
            host_labels: self.host_labels,
            shared: Shared::new(),
        }
    }
}
