//! Taking the permits of several limiters, all or none.

use std::time::Duration;

use super::queue::Ticket;
use super::{Grant, Weighted};
use crate::Error;
use crate::control::limiter::Shortage;
use crate::error::Cause;
use crate::timestamp::Timestamp;

/// The claim that could not be granted.
#[derive(Clone, Copy)]
pub(super) struct Short {
    pub(super) index: usize,
    /// The time until it can be, where that is known.
    pub(super) wait: Option<Duration>,
}

/// The usual case of [`try_take`], with a grant that can stay in registers: one permit of a
/// count in this process, if that is free.
#[inline(always)]
pub(crate) fn take_one(claim: &Weighted<'_>) -> Option<Grant> {
    if claim.weight != 1 || claim.key.is_some() || claim.limiter.is_shared() {
        return None;
    }
    let at = claim.limiter.take(1, None).ok()?;
    let mut grant = Grant::NONE;
    grant.at = at;
    grant.begin(claim);
    Some(grant)
}

/// Takes every claim if that needs no waiting, and says whether it did. If not, the
/// caller is to [`wait`](super::wait). `always_queues` and `deadline` are asked only if a
/// limiter is full.
#[inline]
pub(crate) fn try_take(
    claims: &[Weighted<'_>],
    grants: &mut [Grant],
    always_queues: impl FnOnce() -> bool,
    deadline: impl FnOnce() -> Timestamp,
) -> Result<bool, Error> {
    claims.iter().try_for_each(check_weight)?;
    if claims.iter().any(|claim| claim.limiter.is_shared()) {
        return Ok(false);
    }
    for (claim, grant) in claims.iter().zip(&mut *grants) {
        if let Some(key) = claim.key {
            grant.keyed = Some(claim.limiter.of_key(key)?);
        }
    }
    match take_all(claims, grants, None) {
        Ok(()) => Ok(true),
        Err(_) if claims.iter().any(|claim| claim.limiter.queue > 0) || always_queues() => {
            Ok(false)
        }
        Err(Short { index, wait }) => {
            let limiter = grants[index].counter(claims[index].limiter);
            let claim = Weighted {
                limiter,
                ..claims[index]
            };
            Err(refusal(&claim, wait, deadline()))
        }
    }
}

/// Takes every claim, or else gives all back.
#[inline]
pub(super) fn take_all(
    claims: &[Weighted<'_>],
    grants: &mut [Grant],
    ticket: Option<Ticket>,
) -> Result<(), Short> {
    for (index, claim) in claims.iter().enumerate() {
        let grant = &mut grants[index];
        match grant.counter(claim.limiter).take(claim.permits(), ticket) {
            Ok(at) => grant.at = at,
            Err(Shortage { wait }) => {
                give_back(&claims[..index], grants);
                return Err(Short { index, wait });
            }
        }
    }
    for (claim, grant) in claims.iter().zip(grants) {
        grant.begin(claim);
    }
    Ok(())
}

#[cold]
fn give_back(claims: &[Weighted<'_>], grants: &[Grant]) {
    for (claim, grant) in claims.iter().zip(grants).filter(|it| it.0.weight > 0) {
        (grant.counter(claim.limiter)).give_back(claim.permits(), grant.at);
    }
}

/// Fails if the claim cannot fit the limit in force.
#[inline]
pub(super) fn check_weight(claim: &Weighted<'_>) -> Result<(), Error> {
    match claim.weight > 1 && claim.weight > u64::from(claim.limiter.capacity()) {
        true => Err(overweight(claim)),
        false => Ok(()),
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
        capacity: limiter.capacity(),
    })
}
