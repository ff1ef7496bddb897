//! [`Classify`] for the errors of std and tokio that have nothing to do with I/O.

use std::convert::Infallible;
use std::sync::mpsc;

use super::erased::{Erased, held};
use crate::{Classify, Verdict};

macro_rules! permanent {
    ($($ty:ty,)*) => {
        $(
            /// Permanent.
            impl Classify for $ty {
                #[inline]
                fn verdict(&self) -> Verdict {
                    Verdict::PERMANENT
                }

                #[inline]
                fn as_error(&self) -> Option<&Erased> {
                    Some(self)
                }
            }
        )*

        fn is_permanent(link: &Erased) -> bool {
            $(link.is::<$ty>())||*
        }
    };
}

permanent! {
    std::array::TryFromSliceError,
    std::char::CharTryFromError,
    std::char::DecodeUtf16Error,
    std::char::ParseCharError,
    std::char::TryFromCharError,
    std::collections::TryReserveError,
    std::env::JoinPathsError,
    std::env::VarError,
    std::ffi::FromBytesWithNulError,
    std::ffi::IntoStringError,
    std::ffi::NulError,
    std::fmt::Error,
    std::net::AddrParseError,
    std::num::ParseFloatError,
    std::num::ParseIntError,
    std::num::TryFromIntError,
    std::path::StripPrefixError,
    std::str::ParseBoolError,
    std::str::Utf8Error,
    std::string::FromUtf8Error,
    std::string::FromUtf16Error,
    std::sync::mpsc::RecvError,
    std::time::SystemTimeError,
    std::time::TryFromFloatSecsError,
    tokio::sync::AcquireError,
    tokio::sync::oneshot::error::RecvError,
    // A panic is a bug, and a task is cancelled on purpose or at shutdown.
    tokio::task::JoinError,
}

/// These hold a value of any type, so they cannot be found when erased.
macro_rules! permanent_holding {
    ($($ty:ty,)*) => {$(
        /// Permanent.
        impl<T> Classify for $ty {
            fn verdict(&self) -> Verdict {
                Verdict::PERMANENT
            }
        }
    )*};
}

permanent_holding! {
    std::sync::PoisonError<T>,
    std::sync::mpsc::SendError<T>,
    tokio::sync::mpsc::error::SendError<T>,
}

/// Transient for a timeout, and permanent when the senders are gone.
impl Classify for mpsc::RecvTimeoutError {
    fn verdict(&self) -> Verdict {
        match self {
            Self::Timeout => Verdict::TRANSIENT,
            Self::Disconnected => Verdict::PERMANENT,
        }
    }

    fn as_error(&self) -> Option<&Erased> {
        Some(self)
    }
}

/// Transient.
impl Classify for tokio::time::error::Elapsed {
    fn verdict(&self) -> Verdict {
        Verdict::TRANSIENT
    }

    fn as_error(&self) -> Option<&Erased> {
        Some(self)
    }
}

impl Classify for Infallible {
    fn verdict(&self) -> Verdict {
        match *self {}
    }
}

/// The verdict of `link`, if it is one of std's errors above, or tokio's permanent ones.
pub(super) fn verdict(link: &Erased) -> Option<Verdict> {
    match held::<mpsc::RecvTimeoutError>(link) {
        Some(error) => Some(error.verdict()),
        None => is_permanent(link).then_some(Verdict::PERMANENT),
    }
}
