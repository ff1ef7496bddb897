//! Permits that have been granted.

use crate::control::limiter::{Rule, Timing};
use crate::limit::{Claims, Weighted};
use crate::timestamp::Timestamp;
use crate::{Verdict, attempt, time};

/// The permits of one attempt. Those of a concurrency limit go back when it is dropped.
pub struct Permits<L: Claims> {
    pub(super) claims: L,
    /// When they were granted, if an adaptive limiter wants to know.
    pub(super) granted: Timestamp,
    /// Whether the time for which they were held shows how loaded the dependency is.
    pub(super) measured: bool,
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
            measured: false,
        }
    }

    /// Ends the attempt. Only a success or a timeout is measured: a quick
    /// failure would pass for a dependency with time to spare.
    #[inline]
    pub fn finish(mut self, verdict: Verdict) {
        self.measured = verdict.is_ok();
    }
}

impl<L: Claims> Drop for Permits<L> {
    #[inline]
    fn drop(&mut self) {
        for claim in self.claims.as_claims() {
            if claim.limiter.rule.lends() {
                release(claim, self.granted, self.measured);
            }
        }
    }
}

pub(super) fn release(claim: &Weighted<'_>, granted: Timestamp, measured: bool) {
    let timed_out = attempt::is_timed_out;
    let measured = granted != Timestamp::NEVER && (measured || timed_out());
    let timing = measured.then(time::now).map(|ended| Timing {
        latency: ended.since(granted),
        timed_out: timed_out(),
        ended,
    });
    claim.limiter.give_back(claim.permits(), timing);
}
