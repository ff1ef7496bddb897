//! Taking the permits of several limiters, all or none.

use std::time::Duration;

use super::Weighted;
use super::queue::Ticket;
use crate::Error;
use crate::error::Cause;
use crate::timestamp::Timestamp;

/// The claim that could not be granted.
#[derive(Clone, Copy)]
pub(super) struct Short {
    pub(super) index: usize,
    /// The time until it can be, where that is known.
    pub(super) wait: Option<Duration>,
}

/// Takes every claim if that needs no waiting, and says whether it did. If not, the
/// caller is to [`wait`](super::wait). `deadline` is asked only for a refusal.
#[inline]
pub(crate) fn try_take(
    claims: &[Weighted<'_>],
    deadline: impl FnOnce() -> Timestamp,
) -> Result<bool, Error> {
    let is_overweight = |claim: &&Weighted<'_>| claim.weight > claim.limiter.rule.capacity().into();
    if let Some(claim) = claims.iter().find(is_overweight) {
        return Err(overweight(claim));
    }
    if claims.iter().any(|claim| claim.limiter.is_shared()) {
        return Ok(false);
    }
    match take_all(claims, None) {
        Ok(()) => Ok(true),
        Err(_) if claims.iter().any(|claim| claim.limiter.queue > 0) => Ok(false),
        Err(short) => Err(refusal(&claims[short.index], short.wait, deadline())),
    }
}

/// Takes every claim, or else gives all back.
#[inline]
pub(super) fn take_all(claims: &[Weighted<'_>], ticket: Option<Ticket>) -> Result<(), Short> {
    for (index, claim) in claims.iter().enumerate() {
        if let Err(shortage) = claim.limiter.take(claim.permits(), ticket) {
            give_back(&claims[..index]);
            let wait = shortage.wait;
            return Err(Short { index, wait });
        }
    }
    Ok(())
}

#[cold]
fn give_back(claims: &[Weighted<'_>]) {
    for claim in claims.iter().filter(|claim| claim.weight > 0) {
        claim.limiter.give_back(claim.permits(), None);
    }
}

/// Refuses a caller that cannot queue, with a time of its own to come back at.
#[cold]
pub(super) fn refusal(claim: &Weighted<'_>, wait: Option<Duration>, deadline: Timestamp) -> Error {
    let limiter = claim.limiter;
    limiter.refusal(match limiter.is_shared() {
        // The store has chosen that time, among the callers of the whole fleet.
        true => wait,
        false => wait.map(|wait| limiter.pushback(claim.permits(), wait, deadline)),
    })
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
