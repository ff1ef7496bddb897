//! Claims on limiters, and the permits that grant them.

use std::fmt;
use std::mem::ManuallyDrop;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::LazyLock;
use std::task::{Context, Poll};

use super::{Acquire, Limiter};
use crate::attempt::{self, Marks};
use crate::control::limiter::{Rule, Timing};
use crate::timestamp::Timestamp;
use crate::{Error, Verdict, time};

/// A claim on some of a limiter's permits, from [`Limiter::weight`].
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Weighted<'a> {
    pub(super) limiter: &'a Limiter,
    pub(super) weight: u64,
}

impl<'a> Weighted<'a> {
    #[inline]
    pub(super) fn new(limiter: &'a Limiter, weight: u64) -> Self {
        Self {
            limiter: limiter.acting(),
            weight,
        }
    }

    /// As [`Limiter::acquire`], for this weight.
    ///
    /// # Errors
    ///
    /// A refusal, or a permanent error if the weight can never fit.
    #[inline]
    pub fn acquire(self) -> impl Future<Output = Result<Permit<'a>, Error>> + Send {
        AcquireOne(Acquire::new([self]))
    }

    /// The weight of a claim that has been found to fit.
    #[inline]
    pub(super) fn permits(&self) -> u32 {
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
    /// The claims.
    fn as_claims(&self) -> &[Weighted<'_>];
}

impl<const N: usize> Claims for [Weighted<'_>; N] {
    #[inline]
    fn as_claims(&self) -> &[Weighted<'_>] {
        self
    }
}

/// The permits of one attempt. Those of a concurrency limit go back when it is dropped.
pub struct Permits<L: Claims> {
    claims: L,
    /// When they were granted, if an adaptive limiter wants to know.
    granted: Timestamp,
    /// Whether the time for which they were held shows how loaded the dependency is.
    telling: bool,
}

impl<L: Claims> Permits<L> {
    #[inline]
    pub(super) fn new(claims: L) -> Self {
        let timed = claims
            .as_claims()
            .iter()
            .any(|claim| matches!(claim.limiter.rule, Rule::Adaptive { .. }));
        Self {
            claims,
            granted: if timed { time::now() } else { Timestamp::NEVER },
            telling: false,
        }
    }

    /// Ends the attempt. Only a success or a timeout is measured: a quick
    /// failure would pass for a dependency with time to spare.
    #[inline]
    pub fn finish(mut self, verdict: Verdict) {
        self.telling = verdict.is_ok();
    }
}

impl<L: Claims> Drop for Permits<L> {
    #[inline]
    fn drop(&mut self) {
        for claim in self.claims.as_claims() {
            if claim.limiter.rule.lends() {
                end_loan(claim, self.granted, self.telling);
            }
        }
    }
}

pub(super) fn end_loan(claim: &Weighted<'_>, granted: Timestamp, telling: bool) {
    let timed_out = || attempt::marks().has(Marks::TIMED_OUT);
    let measured = granted != Timestamp::NEVER && (telling || timed_out());
    let timing = measured.then(time::now).map(|ended| Timing {
        latency: ended.since(granted),
        timed_out: timed_out(),
        ended,
    });
    claim
        .limiter
        .gate()
        .give_back(&claim.limiter.rule, claim.permits(), timing);
}

/// Leave to do one piece of work, from [`Limiter::acquire`].
///
/// Hold it for as long as the work runs. A concurrency limiter gets it back when
/// it is dropped, and an adaptive one takes that time as the work's latency.
#[must_use = "a concurrency permit goes back as soon as it is dropped"]
pub struct Permit<'a>(Permits<[Weighted<'a>; 1]>);

impl Permit<'_> {
    /// Leaves it to the caller to end the loan, and says when it was granted.
    pub(super) fn forget(self) -> Timestamp {
        ManuallyDrop::new(self).0.granted
    }
}

impl fmt::Debug for Permit<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Permit").field(&self.0.claims[0]).finish()
    }
}

struct AcquireOne<'a>(Acquire<'a, [Weighted<'a>; 1]>);

impl<'a> Future for AcquireOne<'a> {
    type Output = Result<Permit<'a>, Error>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        Pin::new(&mut self.0).poll(cx).map_ok(|mut permits| {
            permits.telling = true;
            Permit(permits)
        })
    }
}
