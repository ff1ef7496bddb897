//! Permits that have been granted.

use crate::limit::{Claims, Grant};
use crate::{Limiter, Verdict, attempt};

/// The permits of an attempt, however they are kept.
pub trait Held {
    /// Visits each grant with the limiter of its claim, always in one order.
    fn each(&mut self, visit: impl FnMut(&Limiter, &mut Grant));

    /// Whether there is no grant.
    fn is_empty(&self) -> bool;

    /// Tells the limiters how the attempt went: an adaptive one learns from it, and a weight
    /// comes back if the request proves unsent. The permits stay held until they are dropped.
    #[inline]
    fn report(&mut self, verdict: Verdict) {
        self.each(|limiter, grant| grant.report(limiter, verdict));
    }
}

impl<P: Held> Held for Option<P> {
    #[inline]
    fn each(&mut self, visit: impl FnMut(&Limiter, &mut Grant)) {
        if let Some(permits) = self {
            permits.each(visit);
        }
    }

    #[inline]
    fn is_empty(&self) -> bool {
        self.as_ref().is_none_or(P::is_empty)
    }
}

/// The permits of one attempt. Those of a concurrency limit go back when it is dropped.
pub struct Permits<L: Claims> {
    pub(super) claims: L,
    pub(super) grants: L::Grants,
}

impl<L: Claims> Permits<L> {
    /// Ends the attempt.
    #[inline]
    pub fn finish(mut self, verdict: Verdict) {
        self.report(verdict);
    }
}

impl<L: Claims> Held for Permits<L> {
    #[inline]
    fn each(&mut self, mut visit: impl FnMut(&Limiter, &mut Grant)) {
        for (claim, grant) in self.claims.as_claims().iter().zip(self.grants.as_mut()) {
            visit(claim.limiter, grant);
        }
    }

    #[inline]
    fn is_empty(&self) -> bool {
        self.claims.as_claims().is_empty()
    }
}

impl<L: Claims> Drop for Permits<L> {
    #[inline]
    fn drop(&mut self) {
        self.each(|limiter, grant| grant.end(limiter, None, attempt::is_timed_out));
    }
}
