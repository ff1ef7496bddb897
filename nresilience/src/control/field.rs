//! Settings reached by name, for a configuration to write.

use std::time::Duration;

use crate::repeatable::Repeatable;
use crate::{Jitter, Verdict};

pub(crate) type Fields<'a> = Vec<(&'static str, Field<'a>)>;

/// The place of one setting.
pub(crate) enum Field<'a> {
    Count(&'a mut Option<u32>),
    Float(&'a mut Option<f64>),
    Duration(&'a mut Option<Duration>),
    Flag(&'a mut Option<bool>),
    Jitter(&'a mut Option<Jitter>),
    Repeatable(&'a mut Option<Repeatable>),
    Group(&'a mut dyn Group),
    /// It takes a value that only code can give.
    Code,
}

/// A control that can be turned on and off, and has keys of its own.
pub(crate) trait Group {
    fn turn_on(&mut self) -> Fields<'_>;
    fn turn_off(&mut self);
}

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
    Repeatable(Repeatable),
}

impl From<&mut Option<fn(u32, Verdict) -> Duration>> for Field<'_> {
    fn from(_: &mut Option<fn(u32, Verdict) -> Duration>) -> Self {
        Self::Code
    }
}
