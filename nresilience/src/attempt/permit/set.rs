//! The limiters of a middleware or a layer, whose number is known only at run time.

use std::borrow::Borrow;
use std::sync::Arc;

use super::{Claims, Permits, Weighted, acquire};
use crate::limit::Grant;
use crate::timestamp::Timestamp;
use crate::{Error, Limiter, registry};

#[derive(Clone, Default)]
pub(crate) struct LimiterSet(Vec<Arc<dyn Borrow<Limiter> + Send + Sync>>);

impl LimiterSet {
    /// Adds `limiter`, unless it is there: a second claim would wait for the first. One
    /// with a name is listed, for health and configuration.
    pub(crate) fn add(&mut self, limiter: impl Borrow<Limiter> + Send + Sync + 'static) {
        if !self.iter().any(|held| std::ptr::eq(held, limiter.borrow())) {
            let (is_named, owner) = (limiter.borrow().is_named(), Arc::new(limiter));
            if is_named {
                registry::add_shared::<Limiter>(owner.clone());
            }
            self.0.push(owner);
        }
    }

    /// Takes one permit of each, all or none.
    #[cfg(feature = "tower")]
    pub(crate) fn acquire(
        &self,
    ) -> impl Future<Output = Result<Permits<Vec<Weighted<'_>>>, Error>> {
        self.acquire_weighted(|_| 1)
    }

    /// Takes the `weight` of each, all or none. One that is `per_key` goes by the call's key.
    pub(crate) async fn acquire_weighted(
        &self,
        weight: impl Fn(&Limiter) -> u64,
    ) -> Result<Permits<Vec<Weighted<'_>>>, Error> {
        let claim = |limiter| acquire::with_key_of_call(Weighted::new(limiter, weight(limiter)));
        let claims: Vec<_> = self.iter().map(claim).collect();
        let mut grants: Vec<_> = claims.iter().map(|_| Grant::NONE).collect();
        if !claims.is_empty()
            && let Some(waiting) = acquire::begin(&claims, &mut grants, Timestamp::NEVER)?
        {
            grants = waiting.await?;
        }
        Ok(Permits { claims, grants })
    }

    /// The limiter of each claim that it makes.
    pub(crate) fn owners(&self) -> &[super::kept::Owner] {
        &self.0
    }

    fn iter(&self) -> impl Iterator<Item = &Limiter> {
        self.0.iter().map(|limiter| (**limiter).borrow())
    }
}

impl Claims for Vec<Weighted<'_>> {
    type Grants = Vec<Grant>;

    fn as_claims(&self) -> &[Weighted<'_>] {
        self
    }
}
