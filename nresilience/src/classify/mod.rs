//! Giving a verdict to a result.

pub(crate) mod erased;
pub(crate) mod io;
#[cfg(feature = "serde_json")]
mod json;
#[cfg(feature = "tokio-postgres")]
mod postgres;
pub(crate) mod registered;
#[cfg(any(feature = "sqlx", feature = "tokio-postgres"))]
pub(crate) mod sql;
mod standard;
mod wrappers;

use std::error::Error;
use std::fmt;

use crate::Verdict;
use crate::error::Marker;

/// Says what an error, or a response, means for the call that produced it.
///
/// Derive it, or write [`verdict`](Self::verdict) by hand. The library
/// implements it for boxed errors and the common errors of std and tokio, and with
/// their features for those of other crates. For any other crate's type, see
/// [`register_error!`](crate::register_error).
///
/// # Inside anyhow, eyre, a box or `io::Error`
///
/// An erased error takes the verdict of the outermost error in its chain that
/// has one, and is permanent if none has. A derived type is found there by
/// itself. A generic type or a hand-written impl needs one line,
/// [`register_error!`](crate::register_error):
///
/// ```
/// use nresilience::{Classify, Verdict};
///
/// #[derive(Debug, thiserror::Error)]
/// #[error("the server answered {0}")]
/// struct Code(u16);
///
/// impl Classify for Code {
///     fn verdict(&self) -> Verdict {
///         if self.0 >= 500 { Verdict::TRANSIENT } else { Verdict::PERMANENT }
///     }
///
///     fn as_error(&self) -> Option<&(dyn std::error::Error + 'static)> {
///         Some(self)
///     }
/// }
///
/// nresilience::register_error!(Code);
///
/// let erased: Box<dyn std::error::Error> = Box::new(Code(502));
/// assert_eq!(erased.verdict(), Verdict::TRANSIENT);
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` does not say which failures are worth retrying",
    label = "`{Self}` is not `Classify`",
    note = "if the type is yours, add `#[derive(nresilience::Classify)]` to it",
    note = "for a type from anyhow, eyre, http, redis, reqwest, serde_json, sqlx, tokio-postgres, tonic or ureq, turn on the nresilience feature of that name",
    note = "for any type, `String` included, give the call a function: `.classify(|result| ...)` after `run(...)` or `blocking(...)`"
)]
pub trait Classify {
    /// What this value means for the retry loop, the breaker and the budget.
    ///
    /// An error is never a success: where this value is an `Err`, or is inside an
    /// error, [`Verdict::OK`] counts as permanent.
    fn verdict(&self) -> Verdict;

    /// This value as an error, for a hand-written impl to give as `Some(self)`.
    ///
    /// With it, events have the error's text, and a refusal of the library's among
    /// its sources is a refusal whatever [`verdict`](Self::verdict) says. The derive
    /// and the attribute do both without it; [`Policy::run`](crate::Policy::run) cannot.
    fn as_error(&self) -> Option<&(dyn Error + 'static)> {
        None
    }

    /// The library's own error, if this value holds one at any depth.
    #[doc(hidden)]
    fn __marker(&self) -> Option<&Marker> {
        erased::marker(self.as_error()?.source()?)
    }

    /// The verdict of that error, if it is a refusal.
    #[doc(hidden)]
    fn __refusal(&self) -> Option<Verdict> {
        self.__marker()?.refusal()
    }

    /// Writes this value for events: its `Display`, or else the name of its type.
    #[doc(hidden)]
    fn __text(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.as_error() {
            Some(error) => fmt::Display::fmt(error, f),
            None => f.write_str(std::any::type_name::<Self>()),
        }
    }
}
