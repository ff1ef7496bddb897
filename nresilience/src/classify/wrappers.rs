//! [`Classify`] for erased errors and pointers, which have the verdict of what they hold.

use std::error::Error as StdError;
use std::fmt;
use std::sync::Arc;

use super::erased;
use crate::error::Marker;
use crate::{Classify, Verdict};

macro_rules! classify_by_chain {
    ($($(#[$attr:meta])* $ty:ty => |$this:ident| $erase:expr;)*) => {$(
        $(#[$attr])*
        impl Classify for $ty {
            fn verdict(&self) -> Verdict {
                let $this = self;
                erased::verdict($erase)
            }

            fn __marker(&self) -> Option<&Marker> {
                let $this = self;
                erased::marker($erase)
            }

            fn __text(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }
    )*};
}

classify_by_chain! {
    /// The verdict of the outermost classified error in the chain, or permanent.
    dyn StdError => |error| error;
    /// The verdict of the outermost classified error in the chain, or permanent.
    dyn StdError + Send => |error| error;
    /// The verdict of the outermost classified error in the chain, or permanent.
    dyn StdError + Send + Sync => |error| error;
    /// The verdict of the outermost classified error in the chain, or permanent.
    #[cfg(feature = "anyhow")]
    anyhow::Error => |error| boxed_or(error.downcast_ref(), error.as_ref());
    /// The verdict of the outermost classified error in the chain, or permanent.
    #[cfg(feature = "eyre")]
    eyre::Report => |error| boxed_or(error.downcast_ref(), error.as_ref());
}

#[cfg(any(feature = "anyhow", feature = "eyre"))]
type Boxed = Box<dyn StdError + Send + Sync>;

/// The box that a report was made from, if that has a verdict, or else the report's `chain`.
/// The chain hides the type of the error in the box, and so its verdict.
#[cfg(any(feature = "anyhow", feature = "eyre"))]
fn boxed_or<'a>(boxed: Option<&'a Boxed>, chain: &'a erased::Erased) -> &'a erased::Erased {
    match boxed {
        Some(boxed) if !erased::verdict(&**boxed).is_unclassified() => &**boxed,
        _ => chain,
    }
}

macro_rules! classify_through {
    ($($pointer:ty),*) => {$(
        impl<T: Classify + ?Sized> Classify for $pointer {
            fn verdict(&self) -> Verdict {
                T::verdict(self)
            }

            fn as_error(&self) -> Option<&(dyn StdError + 'static)> {
                T::as_error(self)
            }

            fn __marker(&self) -> Option<&Marker> {
                T::__marker(self)
            }

            fn __text(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                T::__text(self, f)
            }
        }
    )*};
}

classify_through!(&T, Box<T>, Arc<T>);
