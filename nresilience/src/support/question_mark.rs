//! What `?` does in the body of a function that returns [`Failure`].
//!
//! `Failure<E>` cannot be `From` all that `E` is, since that would overlap `From<T> for T`. So
//! the attribute converts the operand first. Method lookup follows `Deref` down the list below,
//! and takes the first that fits.

use std::marker::PhantomData;
use std::ops::Deref;

use crate::failure::{Fault, Summary};
use crate::{Error, Failure};

/// An operand of type `R`, in a function whose error type is `Written`.
pub struct Operand<R, Written>(PhantomData<fn(R, Written)>);

/// A choice that is tried before `Next`.
pub struct Before<Next>(Next);

type Library<R, Written> = Before<Operand<R, Written>>;
type Nested<R, Written> = Before<Library<R, Written>>;
type Convertible<R, Written> = Before<Nested<R, Written>>;
type Same<R, Written> = Before<Convertible<R, Written>>;

#[inline]
pub fn operand<R, Written>(_: &R) -> Same<R, Written> {
    Before(Before(Before(Before(Operand(PhantomData)))))
}

impl<Next> Deref for Before<Next> {
    type Target = Next;

    #[inline]
    fn deref(&self) -> &Next {
        &self.0
    }
}

/// A failure of the function's own type stays whole, even where `E` could hold it. The bound
/// keeps an error that is not inferred yet, such as that of `parse`, from being taken for one.
impl<T, E: From<Failure<E>>> Same<Result<T, Failure<E>>, Failure<E>> {
    #[inline]
    pub fn __convert(&self, result: Result<T, Failure<E>>) -> Result<T, Failure<E>> {
        result
    }
}

impl<T, X, E: From<X>> Convertible<Result<T, X>, Failure<E>> {
    #[inline]
    pub fn __convert(&self, result: Result<T, X>) -> Result<T, E> {
        result.map_err(E::from)
    }
}

impl<T, X, E: From<X>> Nested<Result<T, Failure<X>>, Failure<E>> {
    #[inline]
    pub fn __convert(&self, result: Result<T, Failure<X>>) -> Result<T, Failure<E>> {
        result.map_err(|failure| failure.map(E::from))
    }
}

impl<T, E> Library<Result<T, Error>, Failure<E>> {
    #[inline]
    pub fn __convert(&self, result: Result<T, Error>) -> Result<T, Failure<E>> {
        result.map_err(|error| Failure::new(Fault::Library(error), Summary::unknown()))
    }
}

/// Anything else is left to `?` itself, and to its message.
impl<R, Written> Operand<R, Written> {
    #[inline]
    pub fn __convert(&self, operand: R) -> R {
        operand
    }
}
