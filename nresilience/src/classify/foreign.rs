//! [`Classify`] for the types of std, tokio and anyhow.

use std::convert::Infallible;
use std::error::Error as StdError;
use std::sync::Arc;
use std::{fmt, io};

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
    /// The verdict of a classified error inside it. Otherwise transient for
    /// timeouts, interruptions, failed name lookups, lost or refused connections, and
    /// a shortage of ports, buffers or file descriptors.
    io::Error => |error| error;
    /// The verdict of the outermost classified error in the chain, or permanent.
    dyn StdError => |error| error;
    /// The verdict of the outermost classified error in the chain, or permanent.
    dyn StdError + Send => |error| error;
    /// The verdict of the outermost classified error in the chain, or permanent.
    dyn StdError + Send + Sync => |error| error;
    /// The verdict of the outermost classified error in the chain, or permanent.
    #[cfg(feature = "anyhow")]
    anyhow::Error => |error| error.as_ref();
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

/// Transient.
impl Classify for tokio::time::error::Elapsed {
    fn verdict(&self) -> Verdict {
        Verdict::TRANSIENT
    }

    fn __text(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Classify for Infallible {
    fn verdict(&self) -> Verdict {
        match *self {}
    }
}
