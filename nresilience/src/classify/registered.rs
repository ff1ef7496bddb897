//! The types that a program has made known, so that they are found when erased.

use std::any::Any;
use std::error::Error as StdError;
use std::sync::Arc;

use super::erased::{self, Erased};
use crate::error::Marker;
use crate::{Classify, Verdict};

/// Makes an error type known to the library. Write it once for each concrete type,
/// anywhere in the program.
///
/// # A type from another crate
///
/// `register_error!(Type, with = function)` gives a verdict to a type for which you cannot
/// implement [`Classify`](trait@Classify). The function takes `&Type`.
///
/// ```
/// use nresilience::{Classify, Verdict};
///
/// # #[derive(Debug, thiserror::Error)]
/// # #[error("the SDK failed")]
/// # struct SdkError { retryable: bool }
/// fn by_flag(error: &SdkError) -> Verdict {
///     if error.retryable { Verdict::TRANSIENT } else { Verdict::PERMANENT }
/// }
///
/// nresilience::register_error!(SdkError, with = by_flag);
///
/// let erased: Box<dyn std::error::Error> = Box::new(SdkError { retryable: true });
/// assert_eq!(erased.verdict(), Verdict::TRANSIENT);
/// ```
///
/// It applies inside anyhow, eyre, a box, `io::Error` and a type that derives `Classify`, and
/// to the error of a `#[resilient]` function.
///
/// It also replaces a verdict that is built in. The type's own `verdict()` still gives that
/// one, so the function can fall back on it.
///
/// # A generic or hand-written `Classify`
///
/// `register_error!(Wrapped<u16>)` lets such an error be found inside anyhow, eyre, a box
/// and `io::Error`. The trait has an example.
#[macro_export]
macro_rules! register_error {
    ($error:ty $(,)?) => {
        $crate::__private::inventory::submit! { <$error as $crate::__private::Registrable>::ENTRY }
    };
    ($error:ty, with = $function:expr $(,)?) => {
        const _: () = {
            pub enum __Registration {}

            #[diagnostic::do_not_recommend]
            impl $crate::__private::HasFunction<__Registration> for $error {
                const FUNCTION: fn(&Self) -> $crate::Verdict = $function;
            }

            $crate::__private::inventory::submit! {
                $crate::__private::RegisteredFunction::new::<$error, __Registration>(
                    |link| $crate::__private::TypeQuery::<$error>::NEW.__as_any(link),
                    |any| {
                        let query = $crate::__private::TypeQuery::<$error>::NEW;
                        query.__source_finder()(any.downcast_ref()?)
                    },
                )
            }
        };
    };
}

type MarkerInAny = fn(&dyn Any) -> Option<&Marker>;

/// A [`Classify`] type that can be found inside an erased error.
#[derive(Debug)]
pub struct Registered {
    in_chain: fn(&Erased) -> Option<&dyn Classify>,
    marker_in_any: MarkerInAny,
}

inventory::collect!(Registered);

/// A type that `register_error!` takes without a function.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be registered without a function",
    label = "this is not both `Classify` and a `std::error::Error`",
    note = "give it a verdict: `register_error!({Self}, with = function)`"
)]
pub trait Registrable {
    /// Its entry.
    const ENTRY: Registered;
}

#[diagnostic::do_not_recommend]
impl<T: Classify + StdError + 'static> Registrable for T {
    const ENTRY: Registered = Registered {
        in_chain: |link| Some(erased::held::<T>(link)?),
        marker_in_any: |any| {
            let error = erased::held_in_any::<T>(any)?;
            error.__marker().or_else(|| erased::marker(error))
        },
    };
}

impl Registered {
    /// An entry from its parts, for a type that may not be an error.
    pub const fn new(
        in_chain: fn(&Erased) -> Option<&dyn Classify>,
        marker_in_any: MarkerInAny,
    ) -> Self {
        Self {
            in_chain,
            marker_in_any,
        }
    }
}

/// A type that was registered with a function. `Tag` is a type of the crate that did so,
/// which is what lets that crate implement this trait for a type of a third.
pub trait HasFunction<Tag> {
    /// The function.
    const FUNCTION: fn(&Self) -> Verdict;
}

/// The tag of a pointer to a type that has `Tag`.
pub struct Behind<Tag>(Tag);

#[diagnostic::do_not_recommend]
impl<T: HasFunction<Tag>, Tag> HasFunction<Behind<Tag>> for Box<T> {
    const FUNCTION: fn(&Self) -> Verdict = |error| T::FUNCTION(error);
}

#[diagnostic::do_not_recommend]
impl<T: HasFunction<Tag>, Tag> HasFunction<Behind<Tag>> for Arc<T> {
    const FUNCTION: fn(&Self) -> Verdict = |error| T::FUNCTION(error);
}

/// The same function, for code that does not know the type.
#[derive(Debug)]
pub struct RegisteredFunction {
    in_chain: fn(&Erased) -> Option<&dyn Any>,
    verdict: fn(&dyn Any) -> Option<Verdict>,
    marker_in_any: MarkerInAny,
}

inventory::collect!(RegisteredFunction);

impl RegisteredFunction {
    /// The entry for `T`, which need not be an error.
    pub const fn new<T: HasFunction<Tag> + 'static, Tag>(
        in_chain: fn(&Erased) -> Option<&dyn Any>,
        marker_in_any: MarkerInAny,
    ) -> Self {
        Self {
            in_chain,
            verdict: |any| erased::held_in_any(any).map(T::FUNCTION),
            marker_in_any,
        }
    }
}

/// `link`, if its type is registered as [`Classify`].
pub(super) fn classified(link: &Erased) -> Option<&dyn Classify> {
    inventory::iter::<Registered>().find_map(|entry| (entry.in_chain)(link))
}

/// What the function that is registered for the type of `link` says.
pub(super) fn verdict_of_link(link: &Erased) -> Option<Verdict> {
    inventory::iter::<RegisteredFunction>()
        .find_map(|entry| (entry.verdict)((entry.in_chain)(link)?))
}

/// The same for a value that need not be an error.
pub(crate) fn verdict_of_any(value: &dyn Any) -> Option<Verdict> {
    inventory::iter::<RegisteredFunction>().find_map(|entry| (entry.verdict)(value))
}

/// The verdict that a call takes from `value`: that of a registered function, or else its own.
#[inline]
pub(crate) fn verdict<T: Classify + ?Sized>(value: &T) -> Verdict {
    if let Some(error) = value.as_error()
        && let Some(verdict) = verdict_of_link(error)
    {
        return verdict;
    }
    value.verdict()
}

/// The library's own error inside `error`, if its type is registered.
pub(super) fn marker_in_any(error: &dyn Any) -> Option<&Marker> {
    let types = inventory::iter::<Registered>().map(|entry| entry.marker_in_any);
    let functions = inventory::iter::<RegisteredFunction>().map(|entry| entry.marker_in_any);
    types.chain(functions).find_map(|find| find(error))
}
