//! One caller's wait for the permits of all its limiters.
//!
//! It waits at one limiter at a time. When its turn comes there and another is full,
//! it moves to that one's queue, ahead of everyone younger, and its place (which is
//! what `queue(n)` bounds) stays where it was. If it is near the front of that
//! queue it also keeps the turn that it has, briefly. Each turn that it gives up
//! doubles how near and how briefly, so it cannot starve, and the number of its
//! moves does not depend on how many others wait.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};
use std::time::Duration;

use super::queue::{Queue, Ticket, Turn};
use super::take::{self, Short};
use super::{Grant, Weighted};
use crate::control::limiter::Rule;
use crate::time::{self, sleep_until};
use crate::timestamp::Timestamp;
use crate::{Error, drain};

/// How long a turn is kept at first, while another limiter is full.
const BRIEFLY: Duration = Duration::from_millis(100);
const MOST_PATIENCE: u32 = 1 << 16;

/// What a wait needs to know of the code that waits.
#[derive(Clone, Copy)]
pub(crate) struct Caller {
    /// When a wait in a queue must end.
    pub(crate) queue_deadline: Timestamp,
    /// Whether no later attempt could wait any longer than that.
    pub(crate) is_last_chance: bool,
    /// After this it cannot come back for a permit that it was refused.
    pub(crate) deadline: Timestamp,
    /// Whether it waits even if the limiter has no queue, or a full one.
    pub(crate) always_queues: bool,
    #[cfg(feature = "redis")]
    pub(crate) report: super::fleet::Report,
}

/// Takes every claim, or refuses. No two claims may be on one count.
pub(crate) async fn wait(claims: Vec<Weighted<'_>>, caller: Caller) -> Result<Vec<Grant>, Error> {
    let of_key = |claim: &Weighted<'_>| claim.key.map(|key| claim.limiter.of_key(key)).transpose();
    let keyed: Vec<_> = claims.iter().map(of_key).collect::<Result<_, _>>()?;
    let mut order: Vec<_> = (0..claims.len()).collect();
    order.retain(|&index| claims[index].weight > 0);
    // A refusal in this process then costs no round trip.
    order.sort_by_key(|&index| claims[index].limiter.is_shared());
    let counted = |&index: &usize| Weighted {
        limiter: keyed[index].as_deref().unwrap_or(claims[index].limiter),
        ..claims[index]
    };
    let taken = wait_in_order(order.iter().map(counted).collect(), caller).await?;

    let mut grants: Vec<_> = claims.iter().map(Grant::weightless).collect();
    for (index, grant) in order.into_iter().zip(taken) {
        grants[index] = grant;
    }
    for (grant, keyed) in grants.iter_mut().zip(keyed) {
        grant.keyed = keyed;
    }
    Ok(grants)
}

async fn wait_in_order(claims: Vec<Weighted<'_>>, caller: Caller) -> Result<Vec<Grant>, Error> {
    let mut grants: Vec<_> = claims.iter().map(|_| Grant::NONE).collect();
    let mut waiter = Waiter {
        local: claims.partition_point(|claim| !claim.limiter.is_shared()),
        claims,
        caller,
        ticket: Ticket::issue(time::now()),
        place: None,
        turns: Vec::new(),
        turns_end: Timestamp::NEVER,
        patience: 1,
    };
    while let Err(short) = waiter.try_take(&mut grants).await? {
        waiter.queue_for(short)?;
        waiter.wait_for_turn(short.index).await?;
    }
    Ok(grants)
}

/// How far the time of a permit can be foreseen.
#[derive(Clone, Copy, Eq, PartialEq)]
enum Outlook {
    Known,
    /// Nothing comes back early until the first waiter is served. Its grant may be settled down.
    KnownForFirst,
    Unknown,
}

pub(super) struct Waiter<'a> {
    pub(super) claims: Vec<Weighted<'a>>,
    /// How many of the claims, the first, are counted in this process.
    pub(super) local: usize,
    pub(super) caller: Caller,
    pub(super) ticket: Ticket,
    /// The claim in whose queue it has its place.
    pub(super) place: Option<usize>,
    /// The claims that it has waited for, and whose turn it keeps until `turns_end`.
    turns: Vec<usize>,
    turns_end: Timestamp,
    /// Doubles with each turn that it gives up.
    patience: u32,
}

impl Waiter<'_> {
    /// Has every claim assigned, asks the stores, and then takes what is counted here.
    async fn try_take(&self, grants: &mut [Grant]) -> Result<Result<(), Short>, Error> {
        self.claims.iter().try_for_each(take::check_weight)?;
        if let Err(short) = self.enter_all() {
            return Ok(Err(short));
        }
        let claims = &self.claims[..self.local];
        let take_local = |grants: &mut [Grant]| take::take_all(claims, grants, Some(self.ticket));
        #[cfg(feature = "redis")]
        if self.local < self.claims.len() {
            return self.take_with_stores(grants, take_local).await;
        }
        Ok(take_local(grants))
    }

    fn enter_all(&self) -> Result<(), Short> {
        for (index, claim) in self.claims.iter().enumerate() {
            let weight = claim.permits();
            claim.limiter.with_queue(|queue, count, now| {
                // With nobody ahead, only the store can say no.
                let asks_at_once = index >= self.local && queue.is_empty();
                if asks_at_once || queue.enter(self.ticket, weight, count, now) {
                    return Ok(());
                }
                // Behind a full queue, nobody knows when there will be a permit.
                let is_next = index < self.local && queue.ahead_of(self.ticket, 1) == 0;
                let ahead = queue.weight_ahead(self.ticket, now);
                let wait = count
                    .least_wait(ahead, weight, now)
                    .filter(|wait| is_next && !wait.is_zero());
                Err(Short { index, wait })
            })?;
        }
        Ok(())
    }

    /// The claims whose queues may give it a place while `short` is full: that one,
    /// and any that others are queued for already.
    pub(super) fn possible_places(&self, short: usize) -> impl Iterator<Item = usize> {
        let is_in_use = move |&index: &usize| {
            let limiter = self.claims[index].limiter;
            index != short && limiter.with_queue(|queue, _, _| queue.places() > 0)
        };
        let has_queue = self.caller.always_queues || self.claims[short].limiter.queue > 0;
        let own = has_queue.then_some(short);
        own.into_iter()
            .chain((0..self.claims.len()).filter(is_in_use))
    }

    /// Settles in the queue of the claim that is short, or refuses.
    fn queue_for(&mut self, short: Short) -> Result<(), Error> {
        let (claim, ticket) = (self.claims[short.index], self.ticket);
        let take_place = |&index: &usize| {
            let limiter = self.claims[index].limiter;
            limiter.with_queue(|queue, _, _| self.take_place(queue, limiter.queue))
        };
        self.place = (self.place).or_else(|| self.possible_places(short.index).find(take_place));
        if self.place.is_none() {
            return Err(take::refusal(&claim, short.wait, self.caller.deadline));
        }
        let told = (short
            .wait
            .filter(|_| self.outlook(short.index) == Outlook::Known))
        .map(|wait| (time::now().plus(wait), short.index));
        let dues = (0..self.claims.len()).filter_map(|index| Some((self.due_at(index)?, index)));
        if let Some((due, index)) = dues.chain(told).max() {
            self.check_in_time(index, due, time::now())?;
        }

        #[cfg(feature = "redis")]
        if let (Some(fleet), Some(wait)) = (&claim.limiter.fleet, short.wait) {
            fleet.estimate().refuse_for(wait, time::now());
        }
        let ahead = claim.limiter.with_queue(|queue, count, now| {
            queue.unassign(ticket);
            queue.enter(ticket, claim.permits(), count, now);
            queue.ahead_of(ticket, self.patience as usize)
        });
        self.turns.retain(|&index| index != short.index);
        self.keep_turns(u32::try_from(ahead).unwrap_or(u32::MAX));
        for index in (0..self.claims.len()).filter(|&index| index != short.index) {
            if !self.turns.contains(&index) {
                self.leave(index);
            }
        }
        Ok(())
    }

    fn take_place(&self, queue: &mut Queue, length: u32) -> bool {
        if self.caller.always_queues {
            queue.take_extra_place(self.ticket);
        }
        self.caller.always_queues || queue.take_place(self.ticket, length)
    }

    /// The earliest time for a claim that has to wait for a refill, if that is certain.
    fn due_at(&self, index: usize) -> Option<Timestamp> {
        let (claim, outlook) = (&self.claims[index], self.outlook(index));
        claim.limiter.with_queue(|queue, count, now| {
            let wait = match (outlook, queue.weight_ahead(self.ticket, now)) {
                (Outlook::Unknown, _) => None,
                (Outlook::KnownForFirst, 1..) => count.least_wait(0, 1, now),
                (_, ahead) => count.least_wait(ahead, claim.permits(), now),
            }?;
            (!wait.is_zero()).then(|| now.plus(wait))
        })
    }

    fn outlook(&self, index: usize) -> Outlook {
        let Weighted {
            limiter, weight, ..
        } = self.claims[index];
        // A call that must finish is not given up on an estimate, even before the first refund.
        let must_finish = self.caller.always_queues;
        if must_finish && matches!(limiter.rule, Rule::AdaptiveRate { .. }) {
            Outlook::Unknown
        } else if !(limiter.refunds.are_usual() || must_finish && weight > 1) {
            Outlook::Known
        } else if limiter.is_shared() || limiter.refunds.may_come() {
            Outlook::Unknown
        } else {
            Outlook::KnownForFirst
        }
    }

    /// Keeps its turns or gives them up, now that `ahead` others wait before it elsewhere.
    fn keep_turns(&mut self, ahead: u32) {
        if self.turns.is_empty() || ahead >= self.patience {
            return self.give_up_turns();
        }
        self.turns_end = time::now().plus(BRIEFLY * self.patience / (ahead + 1));
        for &index in &self.turns {
            let limiter = self.claims[index].limiter;
            limiter.with_queue(|queue, _, _| queue.hold(self.ticket, self.turns_end));
        }
    }

    fn give_up_turns(&mut self) {
        if !self.turns.is_empty() {
            self.patience = MOST_PATIENCE.min(self.patience * 2);
        }
        for index in std::mem::take(&mut self.turns) {
            self.leave(index);
        }
        self.turns_end = Timestamp::NEVER;
    }

    async fn wait_for_turn(&mut self, index: usize) -> Result<(), Error> {
        let mut drained = pin!(drain::next_drain());
        let mut timer = (Timestamp::NEVER, sleep_until(Timestamp::NEVER));
        // A thread's sleep ends even if the clock is paused.
        let mut slept_until = Timestamp::LONG_AGO;
        poll_fn(|cx| {
            loop {
                while drained.as_mut().poll(cx).is_ready() {
                    drained.set(drain::next_drain());
                }
                let Some(alarm) = self.poll_turn(index, time::now().max(slept_until), cx)? else {
                    self.turns.push(index);
                    return Poll::Ready(Ok(()));
                };
                if timer.0 != alarm {
                    timer = (alarm, sleep_until(alarm));
                }
                std::task::ready!(Pin::new(&mut timer.1).poll(cx));
                slept_until = alarm;
                timer = (Timestamp::NEVER, sleep_until(Timestamp::NEVER));
            }
        })
        .await
    }

    /// When to look again, or `None` if its turn has come.
    fn poll_turn(
        &mut self,
        index: usize,
        now: Timestamp,
        cx: &Context<'_>,
    ) -> Result<Option<Timestamp>, Error> {
        let (claim, end) = (self.claims[index], self.end());
        take::check_weight(&claim)?;
        if self.turns_end <= now {
            self.give_up_turns();
        }
        let turn = claim.limiter.with_queue(|queue, count, now| {
            if self.place == Some(index) {
                // It loses the place while it is not polled, and is not refused for that.
                self.take_place(queue, u32::MAX);
            }
            queue.poll(self.ticket, claim.permits(), cx.waker(), count, now)
        });
        // Again, since a change of the limit wakes only those who were in the queue.
        take::check_weight(&claim)?;
        match turn {
            Turn::Assigned if now <= end && now < drain::grace_ends() => Ok(None),
            Turn::Waiting { alarm, earliest } if now < end => {
                let due = match self.outlook(index) {
                    Outlook::Known => Some(earliest),
                    _ => self.due_at(index),
                };
                self.check_in_time(index, due.unwrap_or(now), now)?;
                Ok(Some(alarm.min(end).min(self.turns_end)))
            }
            _ => Err(self.too_late(index, None)),
        }
    }

    /// When the wait must end.
    fn end(&self) -> Timestamp {
        self.caller.queue_deadline.min(drain::grace_ends())
    }

    /// Refuses if a permit that cannot come before `due` would be too late.
    fn check_in_time(&self, index: usize, due: Timestamp, now: Timestamp) -> Result<(), Error> {
        match due > self.end().max(now) {
            true => Err(self.too_late(index, Some(due.since(now)))),
            false => Ok(()),
        }
    }

    fn too_late(&self, index: usize, retry_after: Option<Duration>) -> Error {
        (self.claims[index].limiter.refusal(retry_after)).out_of_time(self.caller.is_last_chance)
    }

    fn leave(&self, index: usize) {
        let limiter = self.claims[index].limiter;
        drop(limiter.with_queue(|queue, _, _| queue.leave(self.ticket)));
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        for claim in &self.claims {
            drop(claim.limiter.with_queue(|queue, _, _| {
                queue.free_place(self.ticket);
                queue.leave(self.ticket)
            }));
        }
    }
}
