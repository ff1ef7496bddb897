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

pub use crate::registry::LinkedPolicy;
