//! Taking the permits of several limiters, all or none.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::time::timeout_at;

use super::{Permits, Weighted};
use crate::attempt;
use crate::control::limiter::Shortage;
use crate::error::Cause;
use crate::timestamp::Timestamp;
use crate::{Error, time};

type Waiting<'a> = Pin<Box<dyn Future<Output = Result<(), Error>> + Send + 'a>>;

/// The future of an attempt's permits. It allocates only to wait in a queue or for a store.
#[must_use = "futures do nothing unless awaited"]
pub struct Acquire<'a, L> {
    claims: L,
    waiting: Option<Waiting<'a>>,
}

impl<'a, const N: usize> Acquire<'a, [Weighted<'a>; N]> {
    #[inline]
    pub(crate) fn new(mut claims: [Weighted<'a>; N]) -> Self {
        // Two claims on one limiter would each wait for the other's permits.
        for later in 1..N {
            let same =
                |earlier: &usize| std::ptr::eq(claims[*earlier].limiter, claims[later].limiter);
            if let Some(earlier) = (0..later).find(same) {
                let weight = std::mem::take(&mut claims[later].weight);
                claims[earlier].weight = claims[earlier].weight.saturating_add(weight);
            }
        }
        Self {
            claims,
            waiting: None,
        }
    }
}

impl<'a, const N: usize> Future for Acquire<'a, [Weighted<'a>; N]> {
    type Output = Result<Permits<[Weighted<'a>; N]>, Error>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        if self.waiting.is_none() {
            self.waiting = begin(&self.claims)?;
        }
        if let Some(waiting) = &mut self.waiting {
            ready!(waiting.as_mut().poll(cx))?;
        }
        Poll::Ready(Ok(Permits::new(self.claims)))
    }
}

/// The claim that could not be granted.
#[derive(Clone, Copy)]
struct Short {
    index: usize,
    shortage: Shortage,
}

/// Takes every claim, or refuses, or gives the wait for them.
#[inline]
pub(super) fn begin<'a>(claims: &[Weighted<'a>]) -> Result<Option<Waiting<'a>>, Error> {
    if let Some(claim) = claims
        .iter()
        .find(|claim| claim.weight > claim.limiter.rule.capacity().into())
    {
        return Err(overweight(claim));
    }
    #[cfg(feature = "redis")]
    if claims.iter().any(|claim| claim.limiter.fleet.is_some()) {
        return Ok(Some(ask_the_store(claims)));
    }
    match take_all(claims, None) {
        Ok(()) => Ok(None),
        Err(short) => queue_or_refuse(claims, short).map(Some),
    }
}

#[cfg(feature = "redis")]
#[inline(never)]
fn ask_the_store<'a>(claims: &[Weighted<'a>]) -> Waiting<'a> {
    Box::pin(crate::limit::fleet::take_all(claims.to_vec()))
}

/// Takes every claim but the one that is `held`, or else gives all back. Only a
/// caller that has already waited its turn goes ahead of a queue.
#[inline]
fn take_all(claims: &[Weighted<'_>], held: Option<usize>) -> Result<(), Short> {
    for (index, claim) in claims
        .iter()
        .enumerate()
        .filter(|(index, _)| Some(*index) != held)
    {
        let (gate, rule) = (claim.limiter.gate(), &claim.limiter.rule);
        let taken = match held.is_none() && claim.weight > 0 && gate.queued() > 0 {
            true => Err(Shortage { wait: None }),
            false => gate.take(rule, claim.permits()),
        };
        if let Err(shortage) = taken {
            give_back(claims, (0..index).chain(held.filter(|&held| held > index)));
            return Err(Short { index, shortage });
        }
    }
    Ok(())
}

#[cold]
fn give_back(claims: &[Weighted<'_>], indices: impl Iterator<Item = usize>) {
    for claim in indices.map(|index| &claims[index]) {
        claim
            .limiter
            .gate()
            .give_back(&claim.limiter.rule, claim.permits(), None);
    }
}

#[cold]
fn queue_or_refuse<'a>(claims: &[Weighted<'a>], short: Short) -> Result<Waiting<'a>, Error> {
    match claims[short.index].limiter.queue {
        0 => Err(refusal(&claims[short.index], short.shortage)),
        _ => Ok(Box::pin(wait(claims.to_vec(), short))),
    }
}

/// Waits in one queue at a time and holds nothing meanwhile, so that callers
/// who name limiters in different orders cannot block each other.
async fn wait(claims: Vec<Weighted<'_>>, mut short: Short) -> Result<(), Error> {
    let end = attempt::queue_deadline();
    loop {
        let claim = &claims[short.index];
        let limiter = claim.limiter;
        let place = limiter
            .gate()
            .join(limiter.queue)
            .ok_or_else(|| refusal(claim, short.shortage))?;
        let turn = place.take(&limiter.rule, claim.permits());
        if end == Timestamp::NEVER {
            turn.await;
        } else if timeout_at(time::instant(end), turn).await.is_err() {
            return Err(limiter.refusal(None));
        }
        match take_all(&claims, Some(short.index)) {
            Ok(()) => return Ok(()),
            Err(next) => short = next,
        }
    }
}

fn refusal(claim: &Weighted<'_>, shortage: Shortage) -> Error {
    let limiter = claim.limiter;
    limiter.refusal(
        limiter
            .gate()
            .pushback(&limiter.rule, claim.permits(), shortage),
    )
}

#[cold]
fn overweight(claim: &Weighted<'_>) -> Error {
    let limiter = claim.limiter;
    Error::new(Cause::Overweight {
        limiter: limiter.title().into(),
        weight: claim.weight,
        capacity: limiter.rule.capacity(),
    })
}
