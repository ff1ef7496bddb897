//! The settings written in one place, and how they lie over those of another.

use super::Overrides;
use super::overrides::Bounds;
use crate::control::{or, or_default};
use crate::invalid::Problems;
use crate::repeatable::Repeatable;
use crate::{Breaker, Budget, Ceiling, Hedge};

/// Whether a control is on.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Switch<T> {
    Unset,
    Off,
    On(T),
}

impl<T> Switch<T> {
    #[inline]
    pub(crate) const fn get(&self) -> Option<&T> {
        match self {
            Self::On(settings) => Some(settings),
            _ => None,
        }
    }

    pub(crate) const fn is_on(&self) -> bool {
        self.get().is_some()
    }
}

/// `written` over `base`. A macro, since a `const fn` cannot call a trait's method.
macro_rules! switch_over {
    ($control:ty, $written:expr, $base:expr) => {
        match (&$written, &$base) {
            (Switch::Unset, base) => *base,
            (Switch::Off, _) => Switch::Off,
            (Switch::On(written), Switch::On(base)) => Switch::On(written.over(base)),
            (Switch::On(written), _) => Switch::On(written.over(&<$control>::new())),
        }
    };
}

/// The settings of a preset, a builder or an attribute.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layer {
    pub(crate) call: Overrides,
    pub(crate) budget: Switch<Budget>,
    pub(crate) breaker: Switch<Breaker>,
    pub(crate) hedge: Switch<Hedge>,
    pub(crate) ceiling: Switch<Ceiling>,
    pub(crate) ambient_deadline: Option<bool>,
    pub(crate) ambient_criticality: Option<bool>,
    pub(crate) max_keys: Option<u32>,
}

impl Layer {
    pub(crate) const EMPTY: Self = Self {
        call: Overrides::new(),
        budget: Switch::Unset,
        breaker: Switch::Unset,
        hedge: Switch::Unset,
        ceiling: Switch::Unset,
        ambient_deadline: None,
        ambient_criticality: None,
        max_keys: None,
    };

    /// Each key as written here, or else as in `base`, which gives way where the two conflict.
    pub(crate) const fn over(&self, base: &Self) -> Self {
        Self {
            call: self.call.over(&base.call),
            budget: switch_over!(Budget, self.budget, base.budget),
            breaker: switch_over!(Breaker, self.breaker, base.breaker),
            hedge: switch_over!(Hedge, self.hedge, base.hedge),
            ceiling: switch_over!(Ceiling, self.ceiling, base.ceiling),
            ambient_deadline: or(self.ambient_deadline, base.ambient_deadline),
            ambient_criticality: or(self.ambient_criticality, base.ambient_criticality),
            max_keys: or(self.max_keys, base.max_keys),
        }
    }

    /// Checks what is written here, given that it will lie over `base`.
    pub(crate) const fn check(&self, base: &Self, problems: &mut Problems) {
        let merged = self.over(base);
        self.call.check(problems);
        if let Some(budget) = self.budget.get() {
            budget.check(problems);
        }
        if let (Some(breaker), Some(merged)) = (self.breaker.get(), merged.breaker.get()) {
            breaker.check(merged, problems);
        }
        let one_attempt = matches!(self.call.attempts, Some(1));
        let unrepeatable = matches!(
            self.call.repeatable,
            Some(Repeatable::Never | Repeatable::IfUnsent)
        );
        if let Some(hedge) = self.hedge.get() {
            hedge.check(problems);
            problems.add_if(
                one_attempt,
                "hedge",
                "a hedge is a second attempt: raise `attempts` to at least 2, or remove `hedge`",
            );
            problems.add_if(
                unrepeatable,
                "hedge",
                "a hedge does the work twice, which `repeatable = false` forbids: remove one of the two",
            );
        }
        if let Some(ceiling) = self.ceiling.get() {
            ceiling.check(problems);
            problems.add_if(
                one_attempt,
                "ceiling",
                "`ceiling` cuts an attempt only when a retry follows: raise `attempts` to at least 2, or remove `ceiling`",
            );
            problems.add_if(
                unrepeatable,
                "ceiling",
                "`ceiling` cuts an attempt only to repeat it, which `repeatable = false` forbids: remove one of the two",
            );
        }
        let gates = matches!(self.ambient_criticality, Some(true));
        problems.add_if(
            gates && one_attempt,
            "ambient_criticality",
            "`ambient_criticality` only limits retries and hedges, and one attempt has neither: raise `attempts`, or remove it and shed in `admit`",
        );
        problems.add_if(
            gates && !one_attempt && !merged.budget.is_on() && !merged.hedge.is_on(),
            "ambient_criticality",
            "`ambient_criticality` only limits the budget and hedges, and both are off: turn one on, or remove it and shed in `admit`",
        );
        problems.add_if(
            matches!(self.max_keys, Some(0)),
            "max_keys",
            "`max_keys` must be at least 1",
        );
    }
}

/// The settings that a call runs under, with what every call needs worked out.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    pub(crate) bounds: Bounds,
    pub(crate) ambient_deadline: bool,
    pub(crate) measures_latency: bool,
    /// Whether a control learns from the successes of a healthy dependency.
    pub(crate) samples_successes: bool,
    pub(crate) layer: Layer,
    #[cfg(feature = "config")]
    pub(super) configured: Option<Overrides>,
}

impl Settings {
    pub(crate) const fn new(layer: Layer) -> Self {
        let measures_latency = layer.hedge.is_on() || layer.ceiling.is_on();
        Self {
            samples_successes: measures_latency
                || matches!(layer.breaker.get(), Some(breaker) if breaker.measures_shares()),
            bounds: layer.call.bounds(),
            ambient_deadline: or_default(layer.ambient_deadline, false),
            measures_latency,
            layer,
            #[cfg(feature = "config")]
            configured: None,
        }
    }

    /// The per-call keys of the applied configuration, which also lie over an attribute's.
    #[inline]
    pub(super) fn configured(&self) -> Option<&Overrides> {
        #[cfg(feature = "config")]
        return self.configured.as_ref();
        #[cfg(not(feature = "config"))]
        None
    }
}
