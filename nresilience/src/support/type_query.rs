//! Asking a type what it implements, where the macro knows only its name.
//!
//! Method lookup tries [`TypeQuery`], then follows `Deref` to [`Second`] and
//! [`Last`], and takes the first method whose bounds hold. The methods are
//! inherent, so an expansion imports no trait, and their names start with `__`,
//! so no trait of the user's is taken for one.

use std::any::Any;
use std::error::Error as StdError;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use crate::classify::erased::{self, Erased, marker};
use crate::classify::registered;
use crate::error::Marker;
use crate::{Classify, Failure, Verdict};

/// The first choice for `T`.
pub struct TypeQuery<T: ?Sized>(Second<T>);

/// The second choice for `T`.
pub struct Second<T: ?Sized>(Last<T>);

/// What is left for any `T`.
pub struct Last<T: ?Sized>(PhantomData<fn(&T)>);

/// Finds the library's own error in a `T`.
pub type Finder<T> = fn(&T) -> Option<&Marker>;

/// Writes a `T` for events.
pub type Displayer<T> = fn(&T, &mut fmt::Formatter<'_>) -> fmt::Result;

/// The verdict comes from [`Classify`].
pub struct ByTrait;

/// The verdict comes from the function that was registered under `Tag`, which is inferred.
pub struct ByRegistration<Tag>(PhantomData<Tag>);

impl<T: ?Sized> TypeQuery<T> {
    pub const NEW: Self = Self(Second(Last(PhantomData)));

    #[inline]
    pub const fn of(_: &T) -> Self {
        Self::NEW
    }
}

impl<E> TypeQuery<E> {
    #[inline]
    pub const fn of_error<T>(_: &Result<T, E>) -> Self {
        Self::NEW
    }

    #[inline]
    pub const fn of_failure<T>(_: &Result<T, Failure<E>>) -> Self {
        Self::NEW
    }
}

impl<T> TypeQuery<T> {
    #[inline]
    pub const fn of_value<E>(_: &Result<T, E>) -> Self {
        Self::NEW
    }
}

impl<T: ?Sized> Deref for TypeQuery<T> {
    type Target = Second<T>;

    #[inline]
    fn deref(&self) -> &Second<T> {
        &self.0
    }
}

impl<T: ?Sized> Deref for Second<T> {
    type Target = Last<T>;

    #[inline]
    fn deref(&self) -> &Last<T> {
        &self.0
    }
}

impl<T: Classify + ?Sized> TypeQuery<T> {
    #[inline]
    pub fn __verdict(&self, value: &T) -> Option<Verdict> {
        Some(registered::verdict(value))
    }

    #[inline]
    pub fn __verdict_of_field(&self, value: &T) -> Option<Verdict> {
        self.__verdict(value)
    }

    #[inline]
    pub fn __verdict_of_source(&self, value: &T) -> Option<Verdict> {
        self.__verdict(value)
    }

    #[inline]
    pub fn __how(&self) -> ByTrait {
        ByTrait
    }

    #[inline]
    pub fn __judge(&self) -> impl Fn(&T) -> Verdict + use<T> {
        T::verdict
    }

    #[inline]
    pub fn __finder(&self) -> Finder<T> {
        T::__marker
    }
}

impl<T: fmt::Display + ?Sized> TypeQuery<T> {
    #[inline]
    pub fn __displayer(&self) -> Displayer<T> {
        T::fmt
    }
}

impl<T: StdError + ?Sized> TypeQuery<T> {
    /// Finds the library's error among the sources, which a hand-written `Classify` does not.
    #[inline]
    pub fn __source_finder(&self) -> Finder<T> {
        self.0.__finder()
    }

    /// The verdict of a `T` that holds a value with this verdict.
    #[inline]
    pub fn __holding(&self, verdict: Verdict) -> Verdict {
        verdict.in_error()
    }
}

impl<T: Classify + StdError + 'static> TypeQuery<T> {
    pub fn __downcast<'a>(&self, link: &'a Erased) -> Option<&'a dyn Classify> {
        Some(erased::held::<T>(link)?)
    }
}

impl<T: StdError + 'static> TypeQuery<T> {
    /// `link`, if it is a `T` or a pointer to one.
    pub fn __as_any<'a>(&self, link: &'a Erased) -> Option<&'a dyn Any> {
        Some(erased::held::<T>(link)?)
    }
}

impl<T: StdError + 'static> Second<T> {
    #[inline]
    pub fn __verdict_of_source(&self, error: &T) -> Option<Verdict> {
        Some(erased::verdict(error))
    }
}

impl<T: 'static> Last<T> {
    #[inline]
    pub fn __verdict_of_field(&self, value: &T) -> Option<Verdict> {
        registered::verdict_of_any(value)
    }

    #[inline]
    pub fn __verdict_of_source(&self, value: &T) -> Option<Verdict> {
        registered::verdict_of_any(value)
    }
}

impl<T: StdError + ?Sized> Second<T> {
    #[inline]
    pub fn __finder(&self) -> Finder<T> {
        |error| marker(error.source()?)
    }
}

impl<T: ?Sized> Last<T> {
    #[inline]
    pub fn __holding(&self, verdict: Verdict) -> Verdict {
        verdict
    }

    #[inline]
    pub fn __verdict(&self, _: &T) -> Option<Verdict> {
        None
    }

    #[inline]
    pub fn __how<Tag>(&self) -> ByRegistration<Tag> {
        ByRegistration(PhantomData)
    }

    pub fn __as_any<'a>(&self, _: &'a Erased) -> Option<&'a dyn Any> {
        None
    }

    #[inline]
    pub fn __judge(&self) -> impl Fn(&T) -> Verdict + use<T> {
        |_| Verdict::OK
    }

    #[inline]
    pub fn __finder(&self) -> Finder<T> {
        |_| None
    }

    #[inline]
    pub fn __source_finder(&self) -> Finder<T> {
        |_| None
    }

    #[inline]
    pub fn __displayer(&self) -> Displayer<T> {
        |_, f| f.write_str(std::any::type_name::<T>())
    }

    pub fn __downcast<'a>(&self, _: &'a Erased) -> Option<&'a dyn Classify> {
        None
    }
}
