//! The step of a wait in which the stores are asked.

use super::{Grant, RECHECK};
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
        take_local: impl FnOnce() -> Result<(), Short>,
    ) -> Result<Result<(), Short>, Error> {
        let held_until = time::now().plus(RECHECK);
        for claim in &self.claims {
            (claim.limiter).with_queue(|queue, _, _| queue.hold(self.ticket, held_until));
        }
        let (mut grants, end) = (Vec::new(), self.round_trips_end());
        // Running out of time on a store, as in a queue, is a refusal and not a failure.
        let too_late = || self.claims[self.local].limiter.refusal(None);
        let asked = timeout_at(end, self.ask_stores(&mut grants)).await;
        let asked = asked.ok_or_else(too_late)?;
        if self.place.is_some() && time::now() >= drain::grace_ends() {
            return Err(too_late());
        }
        let taken = asked.and_then(|()| take_local());
        if taken.is_ok() {
            grants.into_iter().for_each(Grant::keep);
        } else {
            let undoing: Vec<_> = grants.iter_mut().filter_map(Grant::give_back).collect();
            for undone in undoing {
                timeout_at(end, undone).await;
            }
        }
        Ok(taken)
    }

    async fn ask_stores(&self, grants: &mut Vec<Grant>) -> Result<(), Short> {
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
            grants.push(answer.map_err(|_| Short { index, wait })?);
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
