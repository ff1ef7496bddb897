//! Taking permits, all or none, when some are in a store.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout_at};

use super::{Fleet, Grant, PROBE_EVERY};
use crate::control::limiter::Rule;
use crate::limit::gate::Place;
use crate::limit::{Limiter, Weighted};
use crate::timestamp::Timestamp;
use crate::{Error, attempt, time};

/// The time until there is a permit, where that is known.
type Wait = Option<Duration>;

/// Takes every claim, or refuses. As for local limiters, it waits in one queue at
/// a time and holds nothing meanwhile.
pub(crate) async fn take_all(mut claims: Vec<Weighted<'_>>) -> Result<(), Error> {
    claims.retain(|claim| claim.weight > 0);
    // A refusal in this process then costs no round trip.
    claims.sort_by_key(|claim| claim.limiter.fleet.is_some());
    let mut turn = None;
    loop {
        let mut held = Vec::with_capacity(claims.len());
        let waited_for = turn.take().map(|(index, permits)| {
            held.push(permits);
            index
        });
        let Some((index, wait)) = take_rest(&claims, waited_for, &mut held).await? else {
            held.into_iter().for_each(Held::keep);
            return Ok(());
        };
        let claim = &claims[index];
        let limiter = claim.limiter;
        let undoing: Vec<_> = held.into_iter().filter_map(Held::give_back).collect();
        for undone in undoing {
            drop(in_time(claim, undone).await?);
        }
        let place = limiter.gate().join(limiter.queue);
        let place = place.ok_or_else(|| limiter.refusal(wait))?;
        turn = Some((index, in_time(claim, wait_for(claim, place)).await?));
    }
}

/// Adds to `held` every claim but the one that was waited for, or stops at the
/// first that is short. Only a caller that has waited its turn goes ahead of a queue.
async fn take_rest<'a>(
    claims: &[Weighted<'a>],
    waited_for: Option<usize>,
    held: &mut Vec<Held<'a>>,
) -> Result<Option<(usize, Wait)>, Error> {
    for (index, claim) in claims.iter().enumerate() {
        if waited_for == Some(index) {
            continue;
        }
        let limiter = claim.limiter;
        if waited_for.is_none() && limiter.gate().queued() > 0 {
            return Ok(Some((index, None)));
        }
        let spread = limiter.queue == 0;
        let taken = match &limiter.fleet {
            Some(fleet) => in_time(claim, take_shared(claim, fleet, spread)).await?,
            None => take_here(limiter, limiter.rule, claim.permits(), spread).map(Held::from),
        };
        match taken {
            Ok(permits) => held.push(permits),
            // Behind a full queue nobody knows when there will be a permit.
            Err(wait) => return Ok(Some((index, wait.filter(|_| spread)))),
        }
    }
    Ok(None)
}

/// Running out of time on a store, as in a queue, is a refusal and not a failure.
async fn in_time<T>(claim: &Weighted<'_>, work: impl Future<Output = T>) -> Result<T, Error> {
    match attempt::queue_deadline() {
        Timestamp::NEVER => Ok(work.await),
        end => timeout_at(time::instant(end), work)
            .await
            .map_err(|_| claim.limiter.refusal(None)),
    }
}

async fn take_shared<'a>(
    claim: &Weighted<'a>,
    fleet: &Arc<Fleet>,
    spread: bool,
) -> Result<Held<'a>, Wait> {
    let (limiter, weight) = (claim.limiter, claim.permits());
    let answer = fleet.ask(limiter.rule, weight, spread).await;
    fleet.announce(limiter.title()).await;
    let local = fleet.local(limiter.rule);
    match answer {
        Some(grant) => Ok(Held {
            stored: Some(grant.map_err(Some)?),
            // Counted here too, so that a busy process does not begin an outage with a full burst.
            here: take_here(limiter, local, weight.min(local.capacity()), false).ok(),
        }),
        // Only the store can grant it, and the store may come back.
        None if weight > local.capacity() => Err(Some(PROBE_EVERY)),
        None => take_here(limiter, local, weight, spread).map(Held::from),
    }
}

fn take_here(limiter: &Limiter, rule: Rule, weight: u32, spread: bool) -> Result<Here<'_>, Wait> {
    match limiter.gate().take(&rule, weight) {
        Ok(()) => Ok(Here::new(limiter, rule, weight)),
        Err(shortage) if spread => Err(limiter.gate().pushback(&rule, weight, shortage)),
        Err(shortage) => Err(shortage.wait),
    }
}

/// Waits for the head of the queue, then until it has the permits.
async fn wait_for<'a>(claim: &Weighted<'a>, place: Place<'_>) -> Held<'a> {
    let (limiter, weight) = (claim.limiter, claim.permits());
    let Some(fleet) = &limiter.fleet else {
        place.take(&limiter.rule, weight).await;
        return Here::new(limiter, limiter.rule, weight).into();
    };
    let mut head = None;
    loop {
        if head.is_none() {
            head = Some(place.head().await);
        }
        // With permits to spare the next caller need not wait for this one's
        // answer. Otherwise a queue could never move faster than one a round trip.
        head.take_if(|_| fleet.has_room(limiter.rule, weight));
        match take_shared(claim, fleet, false).await {
            Ok(permits) => return permits,
            Err(_) if head.is_none() => {}
            // No longer, since permits may be given back and the store may come or go.
            Err(wait) => sleep(wait.unwrap_or(PROBE_EVERY).min(PROBE_EVERY)).await,
        }
    }
}

/// The permits of one claim. They go back if this is dropped before it is kept.
struct Held<'a> {
    here: Option<Here<'a>>,
    stored: Option<Grant>,
}

impl Held<'_> {
    fn keep(mut self) {
        if let Some(here) = &mut self.here {
            here.weight = 0;
        }
        if let Some(stored) = &mut self.stored {
            stored.keep();
        }
    }

    fn give_back(self) -> Option<tokio::task::JoinHandle<()>> {
        self.stored?.give_back()
    }
}

impl<'a> From<Here<'a>> for Held<'a> {
    fn from(here: Here<'a>) -> Self {
        Self {
            here: Some(here),
            stored: None,
        }
    }
}

/// Permits that are counted in this process.
struct Here<'a> {
    limiter: &'a Limiter,
    rule: Rule,
    weight: u32,
}

impl<'a> Here<'a> {
    fn new(limiter: &'a Limiter, rule: Rule, weight: u32) -> Self {
        Self {
            limiter,
            rule,
            weight,
        }
    }
}

impl Drop for Here<'_> {
    fn drop(&mut self) {
        if self.weight > 0 {
            self.limiter.gate().give_back(&self.rule, self.weight, None);
        }
    }
}
