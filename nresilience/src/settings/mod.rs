//! Every setting, and how the places that write settings lie over one another.
//!
//! A key is kept as it was written, or unset, because only values written in the
//! same place can conflict, and some rules differ for a value that the user chose.
//! `or_defaults()` gives the values to act on.

mod define;
mod merge;
mod table;

use std::time::Duration;

use define::{default_value, define, field_over, field_type, unset};
pub(crate) use define::{setter, setters};
pub(crate) use merge::{Bounds, CallLayers, exceeds, finite};
pub(crate) use table::settings_table;

use crate::Verdict;
use crate::repeatable::Repeatable;
use merge::or;

settings_table!(define);

/// The delay after an attempt, from its number and its verdict.
pub(crate) type Curve = fn(u32, Verdict) -> Duration;

/// How a wait is randomised, so that callers do not all return at once.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum Jitter {
    /// Anywhere from zero to the whole wait.
    Full,
    /// From half the wait to the whole.
    Equal,
    /// Exactly the wait.
    None,
}

/// What a call does when it may not start an attempt.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum OnRejection {
    /// An open breaker or an empty budget ends the call, and a refusal uses an attempt.
    Fail,
    /// The call waits its turn, up to its deadline, and the wait uses no attempt. It also
    /// waits out the rejection of a call nested in it, and retries after one has used up
    /// its own retries.
    Wait,
}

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

impl Overrides {
    /// `repeatable`, and nothing else.
    pub(crate) fn only_repeatable(repeatable: Repeatable) -> &'static Self {
        match repeatable {
            Repeatable::Always => &const { Self::new().repeatable(true) },
            Repeatable::IfUnsent => &const { Self::new().repeatable_if_unsent() },
            Repeatable::Never => &const { Self::new().repeatable(false) },
        }
    }
}

impl Backoff {
    pub(crate) const OFF: Self = Self::new().custom(|_, _| Duration::ZERO);
}
