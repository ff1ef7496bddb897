//! Finding verdicts inside errors whose type has been erased.

use std::any::Any;
use std::error::Error as StdError;
use std::sync::Arc;
use std::{io, iter};

use super::{registered, standard};
use crate::error::Marker;
use crate::{Classify, Verdict};

pub(crate) type Erased = dyn StdError + 'static;

/// Bounds a walk over a chain of sources that loops.
const LONGEST_CHAIN: usize = 256;

/// `error` and its sources, outermost first.
pub(crate) fn chain(error: &Erased) -> impl Iterator<Item = &Erased> {
    iter::successors(Some(error), |&link| next(link)).take(LONGEST_CHAIN)
}

/// `source()` of an `io::Error`, or of a pointer, skips the error that it holds.
fn next(link: &Erased) -> Option<&Erased> {
    if let Some(io) = link.downcast_ref::<io::Error>() {
        Some(io.get_ref()?)
    } else if let Some(shared) = link.downcast_ref::<Arc<dyn StdError + Send + Sync>>() {
        Some(&**shared)
    } else if let Some(shared) = link.downcast_ref::<Arc<io::Error>>() {
        Some(&**shared)
    } else if let Some(boxed) = link.downcast_ref::<Box<io::Error>>() {
        Some(&**boxed)
    } else {
        link.source()
    }
}

/// The `T` that `$value` is, or holds in a `Box` or an `Arc`. It takes a `dyn Any` or a
/// `dyn Error`, which have no trait in common.
macro_rules! downcast {
    ($value:expr, $T:ty) => {
        if let Some(plain) = $value.downcast_ref::<$T>() {
            Some(plain)
        } else if let Some(boxed) = $value.downcast_ref::<Box<$T>>() {
            Some(&**boxed)
        } else if let Some(shared) = $value.downcast_ref::<Arc<$T>>() {
            Some(&**shared)
        } else {
            None
        }
    };
}

/// `link`, if it is a `T` or a pointer to one. A pointer's `source()` skips what it holds.
pub(crate) fn held<T: StdError + 'static>(link: &Erased) -> Option<&T> {
    downcast!(link, T)
}

/// The same for a value that need not be an error.
pub(crate) fn held_in_any<T: 'static>(value: &dyn Any) -> Option<&T> {
    downcast!(value, T)
}

fn classified(link: &Erased) -> Option<&dyn Classify> {
    if let Some(marker) = link.downcast_ref::<Marker>() {
        return Some(marker);
    }
    if let Some(elapsed) = held::<tokio::time::error::Elapsed>(link) {
        return Some(elapsed);
    }
    registered::classified(link)
}

/// The verdict of the outermost link that has one.
pub(crate) fn verdict(error: &Erased) -> Verdict {
    verdict_from(error, 0)
}

/// The same, without asking a function that is registered for `io::Error` itself, since
/// that function may be the caller.
pub(super) fn verdict_of_io(error: &io::Error) -> Verdict {
    verdict_from(error, 1)
}

/// The kind of an `io::Error` says less than a classified error inside it, and the other
/// errors of std say less still, so they come last.
fn verdict_from(error: &Erased, first: usize) -> Verdict {
    let own =
        |link| registered::verdict_of_link(link).or_else(|| Some(classified(link)?.verdict()));
    (chain(error).skip(first).find_map(own))
        .or_else(|| chain(error).find_map(|link| super::io::verdict(link.downcast_ref()?)))
        .or_else(|| chain(error).find_map(standard::verdict))
        .map_or(Verdict::UNCLASSIFIED, Verdict::in_error)
}

/// The library's own error, anywhere in the chain of `error`.
pub(crate) fn marker(error: &Erased) -> Option<&Marker> {
    chain(error).find_map(|link| classified(link)?.__marker())
}

/// The library's own error inside a value of which only the type is known.
pub(crate) fn marker_in_any(error: &dyn Any) -> Option<&Marker> {
    fn of<T: Classify + 'static>(error: &dyn Any) -> Option<&Marker> {
        held_in_any::<T>(error)?.__marker()
    }
    let known = [
        of::<crate::Error>,
        of::<io::Error>,
        of::<Box<dyn StdError>>,
        of::<Box<dyn StdError + Send>>,
        of::<Box<dyn StdError + Send + Sync>>,
        #[cfg(feature = "anyhow")]
        of::<anyhow::Error>,
        #[cfg(feature = "eyre")]
        of::<eyre::Report>,
        registered::marker_in_any,
    ];
    known.into_iter().find_map(|find| find(error))
}
