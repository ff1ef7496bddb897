//! The keys of a policy. Those of its controls come from their definitions.

use crate::control::field::{Field, Fields, Group};
use crate::policy::Overrides;
use crate::policy::layer::{Layer, Switch};
use crate::{Backoff, Breaker, Budget, Ceiling, Hedge};

/// The keys of the attribute and the builder that take a function or a reference, or the name.
const IN_CODE: [&str; 12] = [
    "name",
    "on_event",
    "budget_of",
    "breaker_of",
    "policy",
    "admit",
    "before_attempt",
    "classify",
    "on_retry",
    "limit",
    "key",
    "fallback",
];

pub(super) fn of(layer: &mut Layer) -> Fields<'_> {
    // No `..`, so that a new setting does not compile until it is a key.
    let Layer {
        call:
            Overrides {
                attempts,
                deadline,
                attempt_timeout,
                backoff,
                repeatable,
                retry_nested,
            },
        budget,
        breaker,
        hedge,
        ceiling,
        ambient_deadline,
        ambient_criticality,
        max_keys,
    } = layer;
    macro_rules! named {
        ($($key:ident),*) => { vec![$((stringify!($key), Field::from($key))),*] };
    }
    let mut fields = named![
        attempts,
        deadline,
        attempt_timeout,
        backoff,
        repeatable,
        retry_nested,
        budget,
        breaker,
        hedge,
        ceiling,
        ambient_deadline,
        ambient_criticality,
        max_keys
    ];
    fields.extend(IN_CODE.map(|key| (key, Field::Code)));
    fields
}

impl<'a, G: Group> From<&'a mut G> for Field<'a> {
    fn from(group: &'a mut G) -> Self {
        Self::Group(group)
    }
}

impl Group for Backoff {
    fn turn_on(&mut self) -> Fields<'_> {
        self.fields()
    }

    fn turn_off(&mut self) {
        *self = Self::OFF;
    }
}

macro_rules! switches {
    ($($control:ty),*) => {$(
        impl Group for Switch<$control> {
            fn turn_on(&mut self) -> Fields<'_> {
                *self = Self::On(<$control>::new());
                match self {
                    Self::On(control) => control.fields(),
                    _ => Vec::new(),
                }
            }

            fn turn_off(&mut self) {
                *self = Self::Off;
            }
        }
    )*};
}

switches!(Budget, Breaker, Hedge, Ceiling);
