//! Building a policy, at compile time or at run time.

use std::time::Duration;

use super::listeners::{Functions, Listeners};
use super::{Name, Policy, Settings, Shared};
use crate::invalid::Problems;
use crate::repeatable::Repeatable;
use crate::settings::{Layer, Switch, setters, settings_table};
use crate::{Backoff, Breaker, Budget, Ceiling, Event, Hedge, InvalidPolicy, OnRejection};

/// The methods for the top-level keys.
macro_rules! builder_setters {
    ($(#[$meta:meta])* struct Overrides { $($rows:tt)* } $($rest:tt)*) => {
        setters!([written.call] $($rows)*);
    };
    ($(#[$meta:meta])* struct Layer { $($rows:tt)* } $($rest:tt)*) => {
        setters!([written] $($rows)*);
    };
    ($($group:tt)*) => {};
}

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
    listeners: Functions,
    /// An owner counts only while its control is unset in `written`, so that the last call wins.
    budget_owner: Option<&'static Policy>,
    breaker_owner: Option<&'static Policy>,
    #[cfg(feature = "metrics")]
    host_labels: bool,
}

impl PolicyBuilder {
    pub(super) const fn new(name: &'static str, preset: &'static Layer) -> Self {
        Self {
            preset,
            written: Layer::new(),
            name: Name::Given(name),
            listeners: Functions::NONE,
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

    settings_table!(builder_setters);

    /// Shares the retry budget of `other`, settings and tokens.
    pub const fn budget_of(mut self, other: &'static Policy) -> Self {
        self.written.budget = Switch::Unset;
        self.budget_owner = Some(match other.budget_owner {
            Some(owner) => owner,
            None => other,
        });
        self
    }

    /// Shares the breaker of `other`, settings and state.
    pub const fn breaker_of(mut self, other: &'static Policy) -> Self {
        self.written.breaker = Switch::Unset;
        self.breaker_owner = Some(match other.breaker_owner {
            Some(owner) => owner,
            None => other,
        });
        self
    }

    /// Adds a listener for this policy's events. Call it again to add another, up to 8.
    /// For a closure that captures, or for more, see [`Policy::with_listener`].
    pub const fn on_event(mut self, listener: fn(&Event<'_>)) -> Self {
        self.listeners.add(listener);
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

    /// Turns on each control that is shared, and forgets an owner that a later call replaced.
    const fn with_shared_controls(mut self) -> Self {
        match (self.written.budget, self.budget_owner) {
            (Switch::Unset, Some(_)) => self.written.budget = Switch::On(Budget::new()),
            _ => self.budget_owner = None,
        }
        match (self.written.breaker, self.breaker_owner) {
            (Switch::Unset, Some(_)) => self.written.breaker = Switch::On(Breaker::new()),
            _ => self.breaker_owner = None,
        }
        self
    }

    const fn problems(&self) -> Problems {
        let (this, mut problems) = (self.with_shared_controls(), Problems::new());
        this.written.check(self.preset, &mut problems);
        this.listeners.check(&mut problems);
        problems.add_if(
            matches!(self.name, Name::Given(name) if name.is_empty()),
            "name",
            "a policy's `name` cannot be empty",
        );
        problems.add_if(
            matches!(this.budget_owner, Some(owner) if !owner.written.layer.budget.is_on()),
            "budget_of",
            "`budget_of` names a policy that has no budget: give it one",
        );
        problems.add_if(
            matches!(this.breaker_owner, Some(owner) if !owner.written.layer.breaker.is_on()),
            "breaker_of",
            "`breaker_of` names a policy that has no breaker: give it one",
        );
        problems
    }

    const fn assemble(mut self) -> Policy {
        self = self.with_shared_controls();
        Policy {
            written: Settings::new(&self.written.over_preset(self.preset), None),
            name: self.name,
            owned_name: None,
            listeners: Listeners::new(self.listeners),
            budget_owner: self.budget_owner,
            breaker_owner: self.breaker_owner,
            #[cfg(feature = "metrics")]
            host_labels: self.host_labels,
            shared: Shared::new(),
        }
    }
}
