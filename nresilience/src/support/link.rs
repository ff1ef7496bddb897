//! Making the policy of an annotated function known to the rest of the program.

/// Written in item position inside each annotated function, with a function that
/// gives its preset's `static Policy`, or the one that `policy =` names. Several
/// functions may name the same static.
#[doc(hidden)]
#[macro_export]
macro_rules! __link_policy {
    ($policy:expr) => {
        $crate::__private::inventory::submit! { $crate::__private::LinkedPolicy($policy) }
    };
}

pub use __link_policy as link_policy;

/// As [`link_policy!`], for a static that `limit =` names.
#[doc(hidden)]
#[macro_export]
macro_rules! __link_limiter {
    ($limiter:expr) => {
        $crate::__private::inventory::submit! { $crate::__private::LinkedLimiter($limiter) }
    };
}

pub use __link_limiter as link_limiter;

pub use crate::registry::{LinkedLimiter, LinkedPolicy};
