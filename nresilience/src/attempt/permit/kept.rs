//! Concurrency permits that outlive their attempt, while the body of its response is read.

use std::borrow::Borrow;
use std::sync::Arc;

use super::{Claims, Permits, Weighted};
use crate::sandbox::SandboxRef;
use crate::{Limiter, Verdict};

pub(super) type Owner = Arc<dyn Borrow<Limiter> + Send + Sync>;

/// They go back when it is dropped.
pub(crate) struct KeptPermits {
    weights: Vec<(Owner, u32)>,
    /// The sandbox whose stand-ins for the limiters granted them.
    sandbox: SandboxRef,
}

impl<'a, L: Claims + AsMut<[Weighted<'a>]>> Permits<L> {
    /// As [`finish`](Self::finish), but keeps any permits of a concurrency limit. `owners` has
    /// the limiter of each claim.
    ///
    /// An adaptive limiter is told the time until now, since the rest is the reader's.
    pub(crate) fn keep(mut self, verdict: Verdict, owners: &[Owner]) -> Option<KeptPermits> {
        let mut weights = Vec::new();
        for (claim, owner) in self.claims.as_mut().iter_mut().zip(owners) {
            if claim.limiter.rule.lends() {
                weights.push((owner.clone(), claim.permits()));
                claim.weight = 0;
            }
        }
        self.finish(verdict);
        (!weights.is_empty()).then(|| KeptPermits {
            weights,
            sandbox: SandboxRef::current(),
        })
    }
}

impl Drop for KeptPermits {
    fn drop(&mut self) {
        for (owner, weight) in &self.weights {
            let limiter: &Limiter = (**owner).borrow();
            limiter.acting_in(&self.sandbox).give_back(*weight, None);
        }
    }
}
