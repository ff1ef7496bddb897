//! Permits that outlive their attempt, while the body of its response is read.

use std::borrow::Borrow;
use std::sync::Arc;

use super::{Claims, Held, Permits};
use crate::limit::Grant;
use crate::sandbox::SandboxRef;
use crate::{Limiter, Verdict};

pub(super) type Owner = Arc<dyn Borrow<Limiter> + Send + Sync>;

/// Grants, with what keeps their limiters alive.
struct Owned {
    grants: Vec<(Owner, Grant)>,
    /// The sandbox whose stand-ins for the limiters granted them.
    sandbox: SandboxRef,
}

/// Concurrency permits, which go back when it is dropped.
pub(crate) struct KeptPermits(Owned);

/// Settles the grants of an attempt, from any task and at any time. It holds no permit.
#[derive(Clone)]
pub(crate) struct Settlement(Arc<Owned>);

/// In each, `owners` has the limiter of each claim.
impl<L: Claims> Permits<L> {
    /// As [`finish`](Self::finish), but keeps any permits of a concurrency limit.
    ///
    /// An adaptive limiter is told the time until now, since the rest is the reader's.
    pub(crate) fn keep(mut self, verdict: Verdict, owners: &[Owner]) -> Option<KeptPermits> {
        self.report(verdict);
        let take = |grant: &mut Grant| std::mem::replace(grant, Grant::NONE);
        let kept = self.owned(owners, |limiter, grant| {
            limiter.lends().then(|| take(grant))
        });
        (!kept.grants.is_empty()).then(|| KeptPermits(kept))
    }

    /// What can settle these grants after they have ended, or have been [kept](Self::keep).
    pub(crate) fn settlement(&mut self, owners: &[Owner]) -> Settlement {
        Settlement(Arc::new(self.owned(owners, |_, grant| Some(grant.share()))))
    }

    fn owned(
        &mut self,
        owners: &[Owner],
        pick: impl Fn(&Limiter, &mut Grant) -> Option<Grant>,
    ) -> Owned {
        let (mut grants, mut owners) = (Vec::new(), owners.iter());
        self.each(|limiter, grant| {
            if let Some(owner) = owners.next() {
                grants.extend(pick(limiter, grant).map(|grant| (owner.clone(), grant)));
            }
        });
        let sandbox = SandboxRef::current();
        Owned { grants, sandbox }
    }
}

impl Settlement {
    /// As [`Limiter::settle`]. It says whether there is a grant of `limiter`.
    pub(crate) fn settle(&self, limiter: &Limiter, used: impl TryInto<u64>) -> bool {
        let Owned { grants, sandbox } = &*self.0;
        let is_it = |(owner, _): &&(Owner, Grant)| std::ptr::eq((**owner).borrow(), limiter);
        let found = grants.iter().find(is_it);
        (found.map(|(_, grant)| grant.handle().settle(limiter.acting_in(sandbox), used))).is_some()
    }
}

impl Drop for KeptPermits {
    fn drop(&mut self) {
        let Owned { grants, sandbox } = &mut self.0;
        for (owner, grant) in grants {
            let limiter: &Limiter = (**owner).borrow();
            grant.end(limiter.acting_in(sandbox), None, || false);
        }
    }
}
