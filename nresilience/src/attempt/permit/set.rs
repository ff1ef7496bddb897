//! The limiters of a middleware or a layer, whose number is known only at run time.

use std::borrow::Borrow;
use std::sync::Arc;

use super::{Claims, Permits, Weighted, acquire};
use crate::timestamp::Timestamp;
use crate::{Error, Limiter};

#[derive(Clone, Default)]
pub(crate) struct LimiterSet(Vec<Arc<dyn Borrow<Limiter> + Send + Sync>>);

impl LimiterSet {
    /// Adds `limiter`, unless it is there: a second claim would wait for the first.
    pub(crate) fn add(&mut self, limiter: impl Borrow<Limiter> + Send + Sync + 'static) {
        if !self.iter().any(|held| std::ptr::eq(held, limiter.borrow())) {
            self.0.push(Arc::new(limiter));
        }
    }

    /// Takes one permit of each, all or none.
    pub(crate) async fn acquire(&self) -> Result<Permits<Vec<Weighted<'_>>>, Error> {
        let claims: Vec<_> = self.iter().map(Weighted::from).collect();
        if !claims.is_empty()
            && let Some(waiting) = acquire::begin(&claims, Timestamp::NEVER)?
        {
            waiting.await?;
        }
        Ok(Permits::new(claims))
    }

    /// The limiter of each claim that [`acquire`](Self::acquire) makes.
    pub(crate) fn owners(&self) -> &[super::kept::Owner] {
        &self.0
    }

    fn iter(&self) -> impl Iterator<Item = &Limiter> {
        self.0.iter().map(|limiter| (**limiter).borrow())
    }
}

impl Claims for Vec<Weighted<'_>> {
    fn as_claims(&self) -> &[Weighted<'_>] {
        self
    }
}
