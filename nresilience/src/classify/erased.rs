//! Finding verdicts inside errors whose type has been erased.

use std::any::Any;
use std::error::Error as StdError;
use std::{io, iter};

use crate::error::Marker;
use crate::{Classify, Verdict};

pub(crate) type Erased = dyn StdError + 'static;

/// Bounds a walk over a chain of sources that loops.
const LONGEST_CHAIN: usize = 256;

/// A type that can be found inside an erased error.
#[derive(Debug)]
pub struct Registered {
    in_chain: fn(&Erased) -> Option<&dyn Classify>,
    marker_in_any: fn(&dyn Any) -> Option<&Marker>,
}

inventory::collect!(Registered);

impl Registered {
    /// The entry for `T`.
    pub const fn of<T: Classify + StdError + 'static>() -> Self {
        Self {
            in_chain: |link| Some(link.downcast_ref::<T>()?),
            marker_in_any: |any| {
                let error = any.downcast_ref::<T>()?;
                error.__marker().or_else(|| marker(error))
            },
        }
    }

    /// An entry from its parts, for a type that may not be an error.
    pub const fn new(
        in_chain: fn(&Erased) -> Option<&dyn Classify>,
        marker_in_any: fn(&dyn Any) -> Option<&Marker>,
    ) -> Self {
        Self {
            in_chain,
            marker_in_any,
        }
    }
}

/// Lets a generic or hand-written [`Classify`](trait@Classify) error be found
/// inside anyhow, `Box<dyn Error>` and `io::Error`.
///
/// Write it once, anywhere in the program, for each concrete type:
/// `register_error!(Wrapped<u16>);`. The trait has an example.
#[macro_export]
macro_rules! register_error {
    ($error:ty) => {
        $crate::__private::inventory::submit! { $crate::__private::Registered::of::<$error>() }
    };
}

/// `error` and its sources, outermost first.
pub(crate) fn chain(error: &Erased) -> impl Iterator<Item = &Erased> {
    iter::successors(Some(error), |&link| {
        match link.downcast_ref::<io::Error>() {
            // `source()` of an `io::Error` skips the error that it holds.
            Some(io) => io.get_ref().map(|inner| inner as &Erased),
            None => link.source(),
        }
    })
    .take(LONGEST_CHAIN)
}

fn classified(link: &Erased) -> Option<&dyn Classify> {
    if let Some(marker) = link.downcast_ref::<Marker>() {
        return Some(marker);
    }
    if let Some(elapsed) = link.downcast_ref::<tokio::time::error::Elapsed>() {
        return Some(elapsed);
    }
    inventory::iter::<Registered>().find_map(|entry| (entry.in_chain)(link))
}

/// The verdict of the outermost link that has one. The kind of an `io::Error`
/// says less than a classified error inside it, so it comes last.
pub(crate) fn verdict(error: &Erased) -> Verdict {
    chain(error)
        .find_map(classified)
        .map(|link| link.verdict().in_error())
        .or_else(|| chain(error).find_map(|link| super::io::verdict(link.downcast_ref()?)))
        .unwrap_or(Verdict::UNCLASSIFIED)
}

/// The library's own error, anywhere in the chain of `error`.
pub(crate) fn marker(error: &Erased) -> Option<&Marker> {
    chain(error).find_map(|link| classified(link)?.__marker())
}

/// The library's own error inside a value of which only the type is known.
pub(crate) fn marker_in_any(error: &dyn Any) -> Option<&Marker> {
    fn of<T: Classify + 'static>(error: &dyn Any) -> Option<&Marker> {
        error.downcast_ref::<T>()?.__marker()
    }
    let known = [
        of::<crate::Error>,
        of::<io::Error>,
        of::<Box<dyn StdError>>,
        of::<Box<dyn StdError + Send>>,
        of::<Box<dyn StdError + Send + Sync>>,
        #[cfg(feature = "anyhow")]
        of::<anyhow::Error>,
    ];
    let registered = inventory::iter::<Registered>().map(|entry| entry.marker_in_any);
    known.into_iter().chain(registered).find_map(|f| f(error))
}
