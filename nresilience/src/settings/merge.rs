//! How a preset, a builder, an attribute's overrides and a configuration combine.
//!
//! Each lies over those before it, key by key, and an inherited value gives way
//! where it conflicts with a written one. A builder is merged with its preset when
//! the policy is built, a configuration with those when it is applied, and an
//! attribute's overrides at each call.

use std::time::Duration;

use super::{Backoff, Breaker, Budget, Ceiling, Hedge, Layer, Overrides};
use crate::elapsed::Elapsed;
use crate::repeatable::Repeatable;
use crate::timestamp::nanos;

/// When the call and its first attempt must end.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bounds {
    pub(crate) deadline: Elapsed,
    pub(crate) attempt_timeout: Elapsed,
    /// Whether nobody wrote the attempt timeout, which then only makes room for a retry.
    pub(crate) timeout_is_preset: bool,
    /// Whether nobody wrote the deadline.
    pub(crate) deadline_is_preset: bool,
}

/// The per-call settings of each layer. A call merges only the keys that it reads.
#[derive(Clone, Copy)]
pub(crate) struct CallLayers<'a> {
    /// The builder over its preset.
    pub(crate) policy: &'a Overrides,
    pub(crate) attribute: Option<&'a Overrides>,
    pub(crate) configured: Option<&'a Overrides>,
}

impl CallLayers<'_> {
    /// A key as the topmost layer wrote it.
    #[inline]
    pub(crate) fn topmost<T>(self, key: impl Fn(&Overrides) -> Option<T>) -> Option<T> {
        (self.configured.and_then(&key))
            .or_else(|| self.attribute.and_then(&key))
            .or_else(|| key(self.policy))
    }

    #[inline]
    pub(crate) const fn bounds(self) -> Bounds {
        let code = WrittenBounds::of(self.policy).under(self.attribute);
        // In code, writing one bound removes the default of the other, but not a bound that
        // is a preset's own. A configuration changes only the keys that it names.
        let inherited = match (
            self.policy.preset_bounds,
            code.deadline,
            code.attempt_timeout,
        ) {
            (Some((deadline, attempt_timeout)), ..) => code.over(WrittenBounds {
                deadline: Some(deadline),
                attempt_timeout: Some(attempt_timeout),
            }),
            (None, None, None) => WrittenBounds::DEFAULT,
            _ => code,
        };
        let merged = inherited.under(self.configured);
        let written = code.under(self.configured);
        Bounds {
            deadline: bound(merged.deadline),
            attempt_timeout: bound(merged.attempt_timeout),
            timeout_is_preset: written.attempt_timeout.is_none(),
            deadline_is_preset: written.deadline.is_none(),
        }
    }

    /// That a function must not run twice is a fact about its work, so a configuration
    /// can only tighten what an attribute says.
    #[inline]
    pub(crate) fn repeatable(self) -> Repeatable {
        let topmost = (self.topmost(|call| call.repeatable))
            .unwrap_or(Overrides::new().or_defaults().repeatable);
        (self.attribute.and_then(|call| call.repeatable)).map_or(topmost, |fact| fact.min(topmost))
    }

    pub(crate) fn backoff(self) -> Backoff {
        let uppers = [self.attribute, self.configured].into_iter().flatten();
        uppers.fold(self.policy.backoff, |lower, upper| {
            upper.backoff.over(&lower)
        })
    }
}

#[derive(Clone, Copy)]
struct WrittenBounds {
    deadline: Option<Duration>,
    attempt_timeout: Option<Duration>,
}

impl WrittenBounds {
    const DEFAULT: Self = Self {
        deadline: Some(Overrides::new().or_defaults().deadline),
        attempt_timeout: Some(Overrides::new().or_defaults().attempt_timeout),
    };

    #[inline]
    const fn of(call: &Overrides) -> Self {
        Self {
            deadline: call.deadline,
            attempt_timeout: call.attempt_timeout,
        }
    }

    #[inline]
    const fn under(self, upper: Option<&Overrides>) -> Self {
        match upper {
            Some(upper) => Self::of(upper).over(self),
            None => self,
        }
    }

    /// A longer attempt timeout raises the deadline that it inherits.
    #[inline]
    const fn over(self, lower: Self) -> Self {
        let inherited = raised(lower.deadline, finite(self.attempt_timeout));
        Self {
            deadline: or(self.deadline, inherited),
            attempt_timeout: or(self.attempt_timeout, lower.attempt_timeout),
        }
    }
}

impl Layer {
    pub(crate) const fn over(&self, lower: &Self) -> Self {
        Self {
            call: self.call.over(&lower.call),
            ..self.or(lower)
        }
    }

    /// As [`over`](Self::over), for a builder. Whoever asks for a hedge or a ceiling
    /// asks for the work to be repeated, so the preset's caution gives way.
    pub(crate) const fn over_preset(&self, preset: &Self) -> Self {
        let mut merged = self.over(preset);
        if self.call.repeatable.is_none() && (self.hedge.is_on() || self.ceiling.is_on()) {
            merged.call.repeatable = Some(Repeatable::Always);
        }
        merged
    }
}

impl Overrides {
    const fn over(&self, lower: &Self) -> Self {
        Self {
            deadline: WrittenBounds::of(lower).under(Some(self)).deadline,
            preset_bounds: lower.preset_bounds,
            spares_pushbacks: lower.spares_pushbacks && self.attempts.is_none(),
            ..self.or(lower)
        }
    }
}

impl Backoff {
    pub(crate) const fn over(&self, lower: &Self) -> Self {
        let mut merged = self.or(lower);
        if self.shapes_the_curve() {
            merged.custom = self.custom;
        }
        if self.max_delay.is_none() {
            let cap = Some(lower.cap());
            let cap = raised(raised(cap, self.transient_base), self.throttled_base);
            match lower.max_delay {
                Some(_) => merged.max_delay = cap,
                None => merged.inherited_cap = cap,
            }
        }
        merged
    }

    pub(crate) const fn shapes_the_curve(&self) -> bool {
        self.transient_base.is_some()
            || self.throttled_base.is_some()
            || self.factor.is_some()
            || self.latency_multiple.is_some()
    }

    /// Whether its curve follows the measured latency.
    #[inline]
    pub(crate) const fn follows_latency(&self) -> bool {
        self.latency_multiple.is_some() && self.custom.is_none()
    }

    /// The longest delay of the curve.
    #[inline]
    pub(crate) const fn cap(&self) -> Duration {
        match (self.max_delay, self.inherited_cap) {
            (None, Some(inherited)) => inherited,
            _ => self.or_defaults().max_delay,
        }
    }
}

impl Breaker {
    pub(super) const fn over(&self, lower: &Self) -> Self {
        let mut merged = self.or(lower);
        if self.max_break.is_none() {
            merged.max_break = raised(lower.max_break, self.break_for);
        }
        if self.slow_call.is_some() || self.slow_above.is_some() {
            (merged.slow_call, merged.slow_above) = (self.slow_call, self.slow_above);
        }
        merged
    }
}

impl Budget {
    pub(super) const fn over(&self, lower: &Self) -> Self {
        Self {
            refunds_successes: self.refunds_successes
                || (lower.refunds_successes && self.fraction.is_none()),
            ..self.or(lower)
        }
    }
}

impl Hedge {
    pub(super) const fn over(&self, lower: &Self) -> Self {
        self.or(lower)
    }
}

impl Ceiling {
    pub(super) const fn over(&self, lower: &Self) -> Self {
        self.or(lower)
    }
}

/// `Option::or`, which is not `const`.
#[inline]
pub(super) const fn or<T: Copy>(upper: Option<T>, lower: Option<T>) -> Option<T> {
    if upper.is_some() { upper } else { lower }
}

/// Whether both are written, and the first is longer.
#[inline]
pub(crate) const fn exceeds(first: Option<Duration>, second: Option<Duration>) -> bool {
    let (Some(first), Some(second)) = (first, second) else {
        return false;
    };
    first.as_secs() > second.as_secs()
        || (first.as_secs() == second.as_secs() && first.subsec_nanos() > second.subsec_nanos())
}

/// `inherited`, raised to `written` if that is longer.
#[inline]
const fn raised(inherited: Option<Duration>, written: Option<Duration>) -> Option<Duration> {
    if exceeds(written, inherited) {
        written
    } else {
        inherited
    }
}

/// `written`, unless it stands for no bound.
#[inline]
pub(crate) const fn finite(written: Option<Duration>) -> Option<Duration> {
    match written {
        Some(duration) if nanos(duration) < i64::MAX => written,
        _ => None,
    }
}

#[inline]
const fn bound(written: Option<Duration>) -> Elapsed {
    match written {
        Some(duration) => Elapsed::at(duration),
        None => Elapsed::NEVER,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NONE: Overrides = Overrides::new();

    const fn secs(seconds: u64) -> Duration {
        Duration::from_secs(seconds)
    }

    fn layers<'a>(
        policy: &'a Overrides,
        attribute: &'a Overrides,
        configured: &'a Overrides,
    ) -> CallLayers<'a> {
        CallLayers {
            policy,
            attribute: Some(attribute),
            configured: Some(configured),
        }
    }

    #[test]
    fn the_bounds_of_each_layering() {
        let deadline = |seconds| NONE.deadline(secs(seconds));
        let timeout = |seconds| NONE.attempt_timeout(secs(seconds));
        // Policy, attribute, configuration; then deadline, timeout, and whether it is the preset's.
        for (policy, attribute, configured, expected) in [
            (NONE, NONE, NONE, (Some(30), Some(10), true)),
            (deadline(60), NONE, NONE, (Some(60), None, true)),
            (timeout(10), NONE, NONE, (None, Some(10), false)),
            (NONE, deadline(60), NONE, (Some(60), None, true)),
            (deadline(5), timeout(8), NONE, (Some(8), Some(8), false)),
            (NONE, NONE, NONE.attempts(2), (Some(30), Some(10), true)),
            (NONE, NONE, deadline(60), (Some(60), Some(10), true)),
            (NONE, NONE, timeout(2), (Some(30), Some(2), false)),
            (NONE, NONE, timeout(45), (Some(45), Some(45), false)),
            (NONE, timeout(2), deadline(60), (Some(60), Some(2), false)),
            (NONE, deadline(20), deadline(60), (Some(60), None, true)),
            (timeout(3), NONE, deadline(60), (Some(60), Some(3), false)),
        ] {
            let bounds = layers(&policy, &attribute, &configured).bounds();
            let seconds = |bound: Elapsed| bound.duration().map(|duration| duration.as_secs());
            let found = (
                seconds(bounds.deadline),
                seconds(bounds.attempt_timeout),
                bounds.timeout_is_preset,
            );
            assert_eq!(found, expected, "{policy:?} {attribute:?} {configured:?}");
        }
    }

    #[test]
    fn a_configuration_tightens_an_attributes_repeatable_and_never_loosens_it() {
        use Repeatable::{Always, IfUnsent, Never};
        let only = |repeatable| Overrides { repeatable, ..NONE };
        for (policy, attribute, configured, expected) in [
            (Some(Never), Some(Always), None, Always),
            (None, Some(Always), Some(IfUnsent), IfUnsent),
            (None, Some(IfUnsent), Some(Never), Never),
            (None, Some(IfUnsent), Some(Always), IfUnsent),
            (None, Some(Never), Some(IfUnsent), Never),
            (Some(IfUnsent), None, Some(Always), Always),
        ] {
            let (attribute, configured) = (only(attribute), only(configured));
            assert_eq!(
                layers(&only(policy), &attribute, &configured).repeatable(),
                expected
            );
        }
    }

    #[test]
    fn a_base_raises_an_inherited_cap_and_does_not_make_it_written() {
        let slow = Backoff::new().transient_base(secs(60));
        let over_default = Backoff::new().over(&slow.over(&Backoff::new()));
        assert_eq!(
            (over_default.cap(), over_default.max_delay),
            (secs(60), None)
        );
        let over_written = slow.over(&Backoff::new().max_delay(secs(2)));
        assert_eq!(over_written.max_delay, Some(secs(60)));
    }
}
