//! The step of a wait in which the stores are asked.

use super::{Pending, RECHECK};
use crate::limit::Grant;
use crate::limit::take::Short;
use crate::limit::waiter::Waiter;
use crate::time::{self, timeout_at};
use crate::timestamp::Timestamp;
use crate::{Error, drain};

impl Waiter<'_> {
    /// Takes the shared claims and then runs `take_local`. Unless both succeed, the
    /// stores get their permits back.
    pub(in crate::limit) async fn take_with_stores(
        &self,
        grants: &mut [Grant],
        take_local: impl FnOnce(&mut [Grant]) -> Result<(), Short>,
    ) -> Result<Result<(), Short>, Error> {
        let held_until = time::now().plus(RECHECK);
        for claim in &self.claims {
            (claim.limiter).with_queue(|queue, _, _| queue.hold(self.ticket, held_until));
        }
        let (mut pending, end) = (Vec::new(), self.round_trips_end());
        // Running out of time on a store, as in a queue, is a refusal and not a failure.
        let too_late = || self.claims[self.local].limiter.refusal(None);
        let asked = timeout_at(end, self.ask_stores(&mut pending)).await;
        let asked = asked.ok_or_else(too_late)?;
        if self.place.is_some() && time::now() >= drain::grace_ends() {
            return Err(too_late());
        }
        let taken = asked.and_then(|()| take_local(grants));
        if taken.is_ok() {
            let shared = self.claims.iter().zip(grants).skip(self.local);
            for ((claim, grant), pending) in shared.zip(pending) {
                (grant.at, grant.stored) = (time::now(), Some(Box::new(pending.keep())));
                grant.begin(claim);
            }
        } else {
            let undoing: Vec<_> = pending.iter_mut().filter_map(Pending::give_back).collect();
            for undone in undoing {
                timeout_at(end, undone).await;
            }
        }
        Ok(taken)
    }

    async fn ask_stores(&self, pending: &mut Vec<Pending>) -> Result<(), Short> {
        for (index, claim) in self.claims.iter().enumerate() {
            let Some(fleet) = &claim.limiter.fleet else {
                continue;
            };
            let cannot_queue = self.place.is_none() && self.possible_places(index).next().is_none();
            let returns_by = cannot_queue.then_some(self.caller.deadline);
            let answer = fleet.take(claim.permits(), returns_by).await;
            if let Some(notice) = fleet.news(claim.limiter.title()) {
                (self.caller.report)(notice).await;
            }
            let wait = answer.as_ref().err().copied();
            pending.push(answer.map_err(|_| Short { index, wait })?);
        }
        Ok(())
    }

    /// A permit that is free is granted even to a caller that has no time left to queue.
    fn round_trips_end(&self) -> Timestamp {
        match self.place {
            Some(_) => self.caller.queue_deadline.min(drain::grace_ends()),
            None if self.caller.queue_deadline > time::now() => self.caller.queue_deadline,
            None => self.caller.deadline,
        }
    }
}
