//! Claims on limiters.

use std::hash::Hash;
use std::sync::{Arc, LazyLock};

use super::{Grant, Limiter};
use crate::policy::KeyId;

/// A claim on some of a limiter's permits, from [`Limiter::weight`].
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Weighted<'a> {
    pub(crate) limiter: &'a Limiter,
    pub(crate) weight: u64,
    pub(crate) key: Option<KeyId>,
}

impl<'a> Weighted<'a> {
    #[inline]
    pub(crate) fn new(limiter: &'a Limiter, weight: u64) -> Self {
        Self {
            limiter: limiter.acting(),
            weight,
            key: None,
        }
    }

    /// The same claim on the limiter of `key`, in place of that of the call's key. A
    /// limiter that is not [`per_key`](Limiter::per_key) ignores it.
    pub fn key(mut self, key: impl Hash) -> Self {
        self.key = self.limiter.is_per_key().then(|| KeyId::of(&key));
        self
    }

    /// The weight of a claim that has been found to fit.
    #[inline]
    pub(crate) fn permits(&self) -> u32 {
        u32::try_from(self.weight).unwrap_or(u32::MAX)
    }
}

/// One permit of the limiter.
impl<'a> From<&'a Limiter> for Weighted<'a> {
    #[inline]
    fn from(limiter: &'a Limiter) -> Self {
        Self::new(limiter, 1)
    }
}

/// One permit of a limiter that is built at run time.
impl<'a> From<&'a LazyLock<Limiter>> for Weighted<'a> {
    #[inline]
    fn from(limiter: &'a LazyLock<Limiter>) -> Self {
        Self::new(limiter, 1)
    }
}

/// One permit of the limiter.
impl<'a> From<&'a Arc<Limiter>> for Weighted<'a> {
    #[inline]
    fn from(limiter: &'a Arc<Limiter>) -> Self {
        Self::new(limiter, 1)
    }
}

/// What [`Run::limit`](crate::Run::limit) takes: a limiter, a weighted claim, or an array of either.
pub trait Limits<'a, const N: usize> {
    /// The claims.
    fn into_claims(self) -> [Weighted<'a>; N];
}

impl<'a, One: Into<Weighted<'a>>> Limits<'a, 1> for One {
    fn into_claims(self) -> [Weighted<'a>; 1] {
        [self.into()]
    }
}

impl<'a, const N: usize> Limits<'a, N> for [Weighted<'a>; N] {
    fn into_claims(self) -> [Weighted<'a>; N] {
        self
    }
}

impl<'a, const N: usize> Limits<'a, N> for [&'a Limiter; N] {
    fn into_claims(self) -> [Weighted<'a>; N] {
        self.map(Weighted::from)
    }
}

/// An array of claims, of any length.
pub trait Claims {
    /// A grant for each.
    type Grants: AsMut<[Grant]>;

    /// The claims.
    fn as_claims(&self) -> &[Weighted<'_>];
}

impl<const N: usize> Claims for [Weighted<'_>; N] {
    type Grants = [Grant; N];

    #[inline]
    fn as_claims(&self) -> &[Weighted<'_>] {
        self
    }
}
