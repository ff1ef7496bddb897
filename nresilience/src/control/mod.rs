//! The controls, each with its settings and their validation.
//!
//! Nothing here reads a clock, sleeps or logs: a control takes `now` and
//! randomness as arguments, and returns its transitions.

/// Defines a group of const settings. Each key is kept as written or unset,
/// because only values written in the same place can conflict.
macro_rules! settings {
    (
        $(#[$meta:meta])*
        pub struct $name:ident {
            $($(#[$key_meta:meta])* $key:ident: $ty:ty,)*
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default)]
        #[must_use]
        pub struct $name {
            $(pub(crate) $key: Option<$ty>,)*
        }

        impl $name {
            /// The defaults.
            pub const fn new() -> Self {
                Self { $($key: None,)* }
            }

            $(
                $(#[$key_meta])*
                pub const fn $key(mut self, $key: $ty) -> Self {
                    self.$key = Some($key);
                    self
                }
            )*

            /// Each key as written here, or else as in `base`.
            const fn or(&self, base: &Self) -> Self {
                Self { $($key: $crate::control::or(self.$key, base.$key),)* }
            }

            /// Each key by its name.
            #[cfg(feature = "config")]
            pub(crate) fn fields(&mut self) -> $crate::control::field::Fields<'_> {
                vec![$((stringify!($key), (&mut self.$key).into()),)*]
            }
        }
    };
}

pub(crate) mod backoff;
pub(crate) mod breaker;
pub(crate) mod bucket;
pub(crate) mod budget;
pub(crate) mod ceiling;
#[cfg(feature = "config")]
pub(crate) mod field;
pub(crate) mod hedge;
pub(crate) mod latency;
pub(crate) mod limiter;
#[cfg(feature = "http")]
#[cfg_attr(
    not(any(feature = "reqwest", feature = "tower")),
    expect(dead_code, reason = "only a client keeps readings")
)]
pub(crate) mod quota;
mod ring;
mod share;

use std::time::Duration;

// Const forms of `Option::or`, `Option::unwrap_or` and comparisons.

pub(crate) const fn or<T: Copy>(written: Option<T>, base: Option<T>) -> Option<T> {
    if written.is_some() { written } else { base }
}

pub(crate) const fn or_default<T: Copy>(written: Option<T>, default: T) -> T {
    match written {
        Some(value) => value,
        None => default,
    }
}

pub(crate) const fn is_zero(written: Option<Duration>) -> bool {
    matches!(written, Some(duration) if duration.is_zero())
}

/// Whether both are written, and the first is longer.
pub(crate) const fn exceeds(first: Option<Duration>, second: Option<Duration>) -> bool {
    matches!((first, second), (Some(first), Some(second)) if first.as_nanos() > second.as_nanos())
}

/// `bound`, raised to `written` if that is longer: an inherited value gives way.
pub(crate) const fn raised(bound: Option<Duration>, written: Option<Duration>) -> Option<Duration> {
    if exceeds(written, bound) {
        written
    } else {
        bound
    }
}

// Each of these is true of NaN.

const fn not_a_share(written: Option<f64>) -> bool {
    matches!(written, Some(value) if !(value > 0.0 && value <= 1.0))
}

const fn not_an_upper_quantile(written: Option<f64>) -> bool {
    matches!(written, Some(value) if !(value >= 0.5 && value < 1.0))
}

const fn not_a_multiple(written: Option<f64>) -> bool {
    matches!(written, Some(value) if !(value > 1.0 && value.is_finite()))
}
