//! Making the policy of an annotated function known to the rest of the program.

/// Written in item position inside each annotated function, with a function that
/// gives its preset's `static Policy`, or the one that `policy =` names. Several
/// functions may name the same static.
#[doc(hidden)]
#[macro_export]
macro_rules! __enlist {
    ($policy:expr) => {
        $crate::__private::inventory::submit! { $crate::__private::Enlisted($policy) }
    };
}

pub use __enlist as enlist;

pub use crate::registry::Enlisted;
