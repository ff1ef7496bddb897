//! Making the policy of an annotated function known to the rest of the program.

/// Written in item position inside each annotated function, with the path of its
/// preset's `static Policy`, or of the upper-case name that `policy =` gives.
///
/// The attribute cannot see the type of such a name. It is usually `Policy` or
/// `LazyLock<Policy>`, but may be anything that dereferences to a policy, even a
/// `const` reference. Several functions may name the same static.
#[doc(hidden)]
#[macro_export]
macro_rules! __enlist {
    ($policy:path) => {
        $crate::__private::inventory::submit! { $crate::__private::Enlisted(|| &$policy) }
    };
}

pub use __enlist as enlist;

pub use crate::health::registry::Enlisted;
