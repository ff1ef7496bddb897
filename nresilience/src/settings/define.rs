//! The macros that turn a section of the table into a type and its methods.

/// The type of a row's field, which keeps the value as it was written.
macro_rules! field_type {
    (Group($group:ident, $off:ident)) => { $group };
    (Switch($group:ident, $off:ident)) => { Switch<$group> };
    ($ty:ident) => { Option<$ty> };
}

macro_rules! unset {
    (Group($group:ident, $off:ident)) => {
        $group::new()
    };
    (Switch($group:ident, $off:ident)) => {
        Switch::Unset
    };
    ($ty:ident) => {
        None
    };
}

/// One field over another. A macro, since a `const fn` cannot call a trait's method.
macro_rules! field_over {
    ($upper:expr, $lower:expr, Group($group:ident, $off:ident)) => {
        $upper.over(&$lower)
    };
    ($upper:expr, $lower:expr, Switch($group:ident, $off:ident)) => {
        match (&$upper, &$lower) {
            (Switch::Unset, lower) => *lower,
            (Switch::Off, _) => Switch::Off,
            (Switch::On(upper), Switch::On(lower)) => Switch::On(upper.over(lower)),
            (Switch::On(upper), _) => Switch::On(upper.over(&$group::new())),
        }
    };
    ($upper:expr, $lower:expr, $ty:ident) => {
        or($upper, $lower)
    };
}

macro_rules! default_value {
    (Duration, $text:expr) => {
        match crate::duration::parse($text) {
            Ok(duration) => duration,
            Err(problem) => panic!("{}", problem),
        }
    };
    (Jitter, $variant:ident) => {
        Jitter::$variant
    };
    (OnRejection, $variant:ident) => {
        OnRejection::$variant
    };
    (Repeatable, $flag:expr) => {
        Repeatable::from_bool($flag)
    };
    ($ty:ident, $value:expr) => {
        $value
    };
}

/// The builder methods of some rows, whose fields are at `self.$path`.
macro_rules! setters {
    ($path:tt $($(#[$doc:meta])* $key:ident: $ty:ident $(($($of:tt)*))? $(= $default:tt)?,)*) => {$(
        $crate::settings::setter! {
            $path
            [
                $(#[$doc])*
                $(#[doc = concat!("\n Default: `", stringify!($default), "`.")])?
            ]
            $key: $ty $(($($of)*))?
        }
    )*};
}

macro_rules! setter {
    ([$($path:ident).*] [$($doc:tt)*] $key:ident: Group($group:ident, $off:ident)) => {
        $($doc)*
        pub const fn $key(mut self, $key: $group) -> Self {
            self$(.$path)*.$key = $key;
            self
        }

        #[doc = concat!("Turns [`", stringify!($key), "`](Self::", stringify!($key), ") off.")]
        pub const fn $off(self) -> Self {
            self.$key($group::OFF)
        }
    };
    ([$($path:ident).*] [$($doc:tt)*] $key:ident: Switch($group:ident, $off:ident)) => {
        $($doc)*
        pub const fn $key(mut self, $key: $group) -> Self {
            self$(.$path)*.$key = Switch::On($key);
            self
        }

        #[doc = concat!("Turns the [`", stringify!($key), "`](Self::", stringify!($key), ") off.")]
        pub const fn $off(mut self) -> Self {
            self$(.$path)*.$key = Switch::Off;
            self
        }
    };
    ([$($path:ident).*] [$($doc:tt)*] $key:ident: Repeatable) => {
        $($doc)*
        pub const fn $key(mut self, $key: bool) -> Self {
            self$(.$path)*.$key = Some(Repeatable::from_bool($key));
            self
        }

        /// Starts the body again only after a verdict that proves that the work was not
        /// carried out: a refusal, or one with [`not_carried_out`](crate::Verdict::not_carried_out).
        ///
        /// It suits a body that is one request or one transaction, since the proof says
        /// nothing of the steps before it. In the attribute and in a configuration it is
        /// `repeatable = "if_unsent"`.
        pub const fn repeatable_if_unsent(mut self) -> Self {
            self$(.$path)*.$key = Some(Repeatable::IfUnsent);
            self
        }
    };
    ([$($path:ident).*] [$($doc:tt)*] $key:ident: $ty:ident) => {
        $($doc)*
        pub const fn $key(mut self, $key: $ty) -> Self {
            self$(.$path)*.$key = Some($key);
            self
        }
    };
}

/// The type of a section.
macro_rules! define {
    // Its setters are those of `PolicyBuilder`.
    ($(#[$meta:meta])* struct Layer $($rest:tt)*) => {
        define!(@type $(#[$meta])* pub(crate) Layer $($rest)*);
    };
    ($(#[$meta:meta])* struct $name:ident { $($rows:tt)* } $($rest:tt)*) => {
        define!(@type $(#[$meta])* pub $name { $($rows)* } $($rest)*);

        impl $name {
            setters!([] $($rows)*);
        }
    };
    (
        @type $(#[$meta:meta])* $visibility:vis $name:ident {
            $($(#[$doc:meta])* $key:ident: $ty:ident $(($($of:tt)*))? $(= $default:tt)?,)*
        }
        $(not_keys { $($other:ident: $other_ty:ty = $initial:expr,)* })?
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug)]
        #[must_use]
        $visibility struct $name {
            $(pub(crate) $key: field_type!($ty $(($($of)*))?),)*
            $($(pub(crate) $other: $other_ty,)*)?
        }

        impl $name {
            /// The defaults.
            $visibility const fn new() -> Self {
                Self {
                    $($key: unset!($ty $(($($of)*))?),)*
                    $($($other: $initial,)*)?
                }
            }

            /// Each key as written here, or else as in `lower`.
            const fn or(&self, lower: &Self) -> Self {
                Self {
                    $($key: field_over!(self.$key, lower.$key, $ty $(($($of)*))?),)*
                    $($($other: self.$other,)*)?
                }
            }
        }

        impl Default for $name {
            fn default() -> Self {
                Self::new()
            }
        }

        define!(@defaults $name $($([$key: $ty = $default])?)*);
    };
    (@defaults $name:ident $([$key:ident: $ty:ident = $default:tt])*) => {
        const _: () = {
            pub(crate) struct Values {
                $(pub(crate) $key: $ty,)*
            }

            impl $name {
                /// Each key that has a default: as written, or else that default.
                #[inline]
                pub(crate) const fn or_defaults(&self) -> Values {
                    Values {
                        $($key: match self.$key {
                            Some(written) => written,
                            None => const { default_value!($ty, $default) },
                        },)*
                    }
                }
            }
        };
    };
}

pub(super) use {default_value, define, field_over, field_type, unset};
pub(crate) use {setter, setters};
