//! The settings by name, as the table gives them.

use std::time::Duration;

use crate::repeatable::Repeatable;
use crate::settings::{
    Backoff, Breaker, Budget, Ceiling, Curve, Hedge, Jitter, Layer, OnRejection, Overrides, Switch,
    settings_table,
};

/// The keys of the attribute and the builder that take a function or a reference, or the name.
const IN_CODE: [&str; 14] = [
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
    "stream",
    "resume",
];

pub(super) type Fields<'a> = Vec<(&'static str, Field<'a>)>;

/// The place of one setting.
pub(super) enum Field<'a> {
    Count(&'a mut Option<u32>),
    Float(&'a mut Option<f64>),
    Duration(&'a mut Option<Duration>),
    Flag(&'a mut Option<bool>),
    Jitter(&'a mut Option<Jitter>),
    OnRejection(&'a mut Option<OnRejection>),
    Repeatable(&'a mut Option<Repeatable>),
    Group(&'a mut dyn Group),
    /// It takes a value that only code can give.
    Code,
}

/// The keys of a policy.
pub(super) fn of(layer: &mut Layer) -> Fields<'_> {
    let mut fields = layer.fields();
    fields.extend(IN_CODE.map(|key| (key, Field::Code)));
    fields
}

/// A section of the table.
trait Section {
    fn fields(&mut self) -> Fields<'_>;
}

macro_rules! section {
    // The per-call keys stand beside the others.
    ($(#[$meta:meta])* struct Layer $rows:tt $($rest:tt)*) => {
        section!(@impl Layer [call] $rows);
    };
    ($(#[$meta:meta])* struct $name:ident $rows:tt $($rest:tt)*) => {
        section!(@impl $name [] $rows);
    };
    (
        @impl $name:ident [$($inner:ident)?]
        { $($(#[$doc:meta])* $key:ident: $ty:ident $(($($of:tt)*))? $(= $default:tt)?,)* }
    ) => {
        impl Section for $name {
            fn fields(&mut self) -> Fields<'_> {
                let mut fields = Vec::new();
                $(fields.extend(self.$inner.fields());)?
                fields.extend([$((stringify!($key), Field::from(&mut self.$key)),)*]);
                fields
            }
        }
    };
}

settings_table!(section);

macro_rules! fields_from {
    ($($variant:ident($ty:ty),)*) => {$(
        impl<'a> From<&'a mut Option<$ty>> for Field<'a> {
            fn from(place: &'a mut Option<$ty>) -> Self {
                Self::$variant(place)
            }
        }
    )*};
}

fields_from! {
    Count(u32),
    Float(f64),
    Duration(Duration),
    Flag(bool),
    Jitter(Jitter),
    OnRejection(OnRejection),
    Repeatable(Repeatable),
}

impl From<&mut Option<Curve>> for Field<'_> {
    fn from(_: &mut Option<Curve>) -> Self {
        Self::Code
    }
}

impl<'a, G: Group> From<&'a mut G> for Field<'a> {
    fn from(group: &'a mut G) -> Self {
        Self::Group(group)
    }
}

/// A control that can be turned on and off, and has keys of its own.
pub(super) trait Group {
    fn turn_on(&mut self) -> Fields<'_>;
    fn turn_off(&mut self);
}

impl Group for Backoff {
    fn turn_on(&mut self) -> Fields<'_> {
        self.fields()
    }

    fn turn_off(&mut self) {
        *self = Self::OFF;
    }
}

impl<T: Section + Default> Group for Switch<T> {
    fn turn_on(&mut self) -> Fields<'_> {
        *self = Self::On(T::default());
        match self {
            Self::On(control) => control.fields(),
            _ => Vec::new(),
        }
    }

    fn turn_off(&mut self) {
        *self = Self::Off;
    }
}
