//! The order in which a limiter serves its waiters. It is given `now`, and holds no lock.
//!
//! ```text
//!          enter             the count has room            take
//! (outside) ────▶ waiting ─────────────────────▶ assigned ─────▶ (outside)
//!                    ▲                              │
//!                    └──────────────────────────────┘
//!             an older waiter needs the room, or the count refused
//! ```
//!
//! Whoever changes the count or the queue calls [`Queue::assign`]. Assigned permits
//! are withheld from everyone else, but are counted only when their waiter takes
//! them, so waiters that are polled late cannot start in a burst above the rate.
//!
//! Nobody releases the permits of a rate, so there each waiter has an alarm of its
//! own. One that misses its alarm is removed by whoever comes next, and enters
//! again with the same ticket when it is polled. Such waiters come in groups, as from
//! a buffered stream, so the others are then woken for a roll call.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::Waker;
use std::time::Duration;

use crate::timestamp::Timestamp;

/// A waiter that is this late is taken not to be polled.
const LATE: Duration = Duration::from_millis(10);
/// The least time between roll calls.
const ROLL_CALL_GAP: Duration = Duration::from_millis(100);
const NEAR_FRONT: usize = 32;

/// What a queue needs to know of the permits that it hands out.
pub(super) trait Count {
    /// The time until `weight` is worth asking for on top of `assigned`: zero if it
    /// is now, and `None` if only a release or a take can bring that about.
    fn next_try(&mut self, assigned: u64, weight: u32, now: Timestamp) -> Option<Duration>;

    /// The least time until `weight` is granted after `ahead`. `None` for a
    /// concurrency limit, which time does not refill.
    fn least_wait(&mut self, ahead: u64, weight: u32, now: Timestamp) -> Option<Duration>;
}

/// A waiter's age, which gives it the same rank in every queue.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(super) struct Ticket {
    number: u64,
    issued: Timestamp,
}

impl Ticket {
    pub(super) fn issue(now: Timestamp) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self {
            number: NEXT.fetch_add(1, Ordering::Relaxed),
            issued: now,
        }
    }
}

/// Where a waiter stands.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(super) enum Turn {
    Assigned,
    Waiting {
        /// When it must look again, if it is not woken.
        alarm: Timestamp,
        /// Its permits cannot come before this.
        earliest: Timestamp,
    },
}

pub(super) struct Entry {
    weight: u32,
    waker: Option<Waker>,
    /// The queue's `departed` once as much has left as was ahead of it.
    served_at: u64,
    polled: Timestamp,
    /// When its permits should come. `None` for a concurrency limit.
    due: Option<Timestamp>,
    /// When it should next be polled.
    expected: Timestamp,
    /// It looks once at this time too, in case those ahead of it are not polled at all.
    early_look: Timestamp,
}

impl Entry {
    /// The alarm of a waiter behind others. It matters only if they are not polled,
    /// since otherwise it is woken when it becomes the first.
    fn backup_alarm(
        &mut self,
        ticket: Ticket,
        earliest: Timestamp,
        roll_call_end: Option<Timestamp>,
        now: Timestamp,
    ) -> Timestamp {
        let Some(due) = &mut self.due else {
            return Timestamp::NEVER;
        };
        if let Some(end) = roll_call_end {
            end
        } else if now < self.expected {
            self.expected
        } else if now < *due && now < earliest {
            *due = earliest.min(*due);
            *due
        } else if now < due.plus(LATE) {
            // By then, everyone ahead who is not polled has shown it.
            *due = now.min(*due);
            due.plus(LATE)
        } else {
            // The queue is slower than its rate. Doubling keeps the polls few.
            now.plus(now.since(ticket.issued).max(LATE))
        }
    }
}

pub(super) struct Queue {
    waiting: BTreeMap<Ticket, Entry>,
    assigned: BTreeMap<Ticket, Entry>,
    /// The assigned waiters, by the time at which they are expected.
    expected: BTreeSet<(Timestamp, Ticket)>,
    waiting_weight: u64,
    assigned_weight: u64,
    /// The weight that has left since the queue was last empty.
    departed: u64,
    /// When the latest roll call began.
    roll_call: Timestamp,
    /// The callers that count towards the queue's length. One that waits for several
    /// limiters has a place at one of them, whichever it is waiting for just now.
    places: BTreeSet<Ticket>,
    /// The places of calls that wait for rejections, which the length does not bound.
    extra_places: BTreeSet<Ticket>,
    woken: Vec<Waker>,
}

impl Queue {
    pub(super) const fn new() -> Self {
        Self {
            waiting: BTreeMap::new(),
            assigned: BTreeMap::new(),
            expected: BTreeSet::new(),
            waiting_weight: 0,
            assigned_weight: 0,
            departed: 0,
            roll_call: Timestamp::LONG_AGO,
            places: BTreeSet::new(),
            extra_places: BTreeSet::new(),
            woken: Vec::new(),
        }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.waiting_weight == 0 && self.assigned_weight == 0
    }

    pub(super) fn places(&self) -> u32 {
        u32::try_from(self.places.len()).unwrap_or(u32::MAX)
    }

    /// How many have a place of either kind.
    pub(super) fn callers(&self) -> u32 {
        u32::try_from(self.places.len() + self.extra_places.len()).unwrap_or(u32::MAX)
    }

    pub(super) fn take_extra_place(&mut self, ticket: Ticket) {
        self.extra_places.insert(ticket);
    }

    /// Gives `ticket` a place, if fewer than `length` are taken.
    pub(super) fn take_place(&mut self, ticket: Ticket, length: u32) -> bool {
        self.places() < length && self.places.insert(ticket)
    }

    pub(super) fn free_place(&mut self, ticket: Ticket) {
        self.places.remove(&ticket);
        self.extra_places.remove(&ticket);
    }

    /// Whether a caller with no ticket can take `weight` at no waiter's expense.
    pub(super) fn has_spare(&mut self, weight: u32, count: &mut dyn Count, now: Timestamp) -> bool {
        self.assign(count, now);
        self.waiting.is_empty() && self.fits(weight, count, now)
    }

    /// How many are waiting ahead of `ticket`, counted as far as `most`.
    pub(super) fn ahead_of(&self, ticket: Ticket, most: usize) -> usize {
        self.waiting.range(..ticket).take(most).count()
    }

    /// The weight that is certain to be served before `ticket`. In a roll call none is.
    pub(super) fn weight_ahead(&self, ticket: Ticket, now: Timestamp) -> u64 {
        match self.waiting.get(&ticket) {
            _ if self.roll_call_end(now).is_some() || self.assigned.contains_key(&ticket) => 0,
            Some(entry) => entry.served_at.saturating_sub(self.departed),
            None => self.weight_ahead_of_new(ticket).unwrap_or(0),
        }
    }

    /// `None` deep inside the queue, where a sum would cost more the longer the queue is.
    fn weight_ahead_of_new(&self, ticket: Ticket) -> Option<u64> {
        if self.assigned.range(ticket..).next().is_some() {
            return Some(0);
        }
        let waiting = if self.waiting.range(ticket..).next().is_none() {
            self.waiting_weight
        } else if self.ahead_of(ticket, NEAR_FRONT) < NEAR_FRONT {
            (self
                .waiting
                .range(..ticket)
                .map(|(_, entry)| u64::from(entry.weight)))
            .sum()
        } else {
            return None;
        };
        Some(self.assigned_weight + waiting)
    }

    /// Puts `ticket` in the queue unless it is there, and says whether its permits are assigned.
    pub(super) fn enter(
        &mut self,
        ticket: Ticket,
        weight: u32,
        count: &mut dyn Count,
        now: Timestamp,
    ) -> bool {
        if let Some(entry) = self.waiting.get_mut(&ticket) {
            entry.expected = entry.expected.max(now);
        } else if let Some(entry) = self.assigned.get(&ticket) {
            self.hold(ticket, entry.expected.max(now));
        } else {
            self.assign(count, now);
            let ahead = self.weight_ahead_of_new(ticket);
            let wait = count.least_wait(ahead.unwrap_or(0), weight, now);
            let due = wait.map(|wait| ahead.map_or(Timestamp::LONG_AGO, |_| now.plus(wait)));
            let entry = Entry {
                weight,
                waker: None,
                served_at: self.departed.saturating_add(ahead.unwrap_or(0)),
                polled: now,
                due,
                expected: due.map_or(Timestamp::NEVER, |due| due.max(now)),
                early_look: due.map_or(Timestamp::NEVER, |_| self.front_expected().plus(LATE)),
            };
            self.insert_waiting(ticket, entry);
        }
        self.assign(count, now);
        self.assigned.contains_key(&ticket)
    }

    /// As [`enter`](Self::enter), for a waiter that will sleep if it is not its turn.
    pub(super) fn poll(
        &mut self,
        ticket: Ticket,
        weight: u32,
        waker: &Waker,
        count: &mut dyn Count,
        now: Timestamp,
    ) -> Turn {
        let entry = (self.waiting.get_mut(&ticket)).or(self.assigned.get_mut(&ticket));
        // Taken out, so that the waiter does not wake itself.
        let old = entry.and_then(|entry| entry.waker.take());
        self.woken.extend(old.filter(|old| !old.will_wake(waker)));
        if self.enter(ticket, weight, count, now) {
            return Turn::Assigned;
        }
        let first = (self.ahead_of(ticket, 1) == 0).then(|| self.first_alarm(weight, count, now));
        let least = count.least_wait(self.weight_ahead(ticket, now), weight, now);
        let (earliest, roll_call_end) =
            (now.plus(least.unwrap_or_default()), self.roll_call_end(now));
        let entry = (self.waiting.get_mut(&ticket)).expect("it has entered, and is not assigned");
        (entry.waker, entry.polled) = (Some(waker.clone()), now);
        entry.expected =
            first.unwrap_or_else(|| entry.backup_alarm(ticket, earliest, roll_call_end, now));
        if first.is_some() || entry.early_look <= now {
            entry.early_look = Timestamp::NEVER;
        }
        Turn::Waiting {
            alarm: entry.expected.min(entry.early_look),
            earliest,
        }
    }

    /// Keeps the permits that are assigned to `ticket` for it, until `until` at most.
    pub(super) fn hold(&mut self, ticket: Ticket, until: Timestamp) {
        if let Some(mut entry) = self.remove_assigned(ticket) {
            entry.expected = until;
            self.insert_assigned(ticket, entry);
        }
    }

    /// Takes back the permits that are assigned to `ticket`. It keeps its rank.
    pub(super) fn unassign(&mut self, ticket: Ticket) {
        if let Some(entry) = self.remove_assigned(ticket) {
            self.insert_waiting(ticket, entry);
        }
    }

    /// The entry is returned so that its waker can be dropped outside the lock.
    pub(super) fn leave(&mut self, ticket: Ticket) -> Option<Entry> {
        let entry = (self.remove_assigned(ticket)).or_else(|| self.remove_waiting(ticket))?;
        self.departed = match self.is_empty() {
            true => 0,
            false => self.departed.saturating_add(entry.weight.into()),
        };
        Some(entry)
    }

    /// Assigns what `count` has room for, oldest first.
    pub(super) fn assign(&mut self, count: &mut dyn Count, now: Timestamp) {
        let is_late = |expected: Timestamp| expected.plus(LATE) <= now;
        while let Some(&(expected, ticket)) = self.expected.first()
            && is_late(expected)
        {
            self.evict(ticket, now);
        }
        while let Some((&ticket, entry)) = self.waiting.first_key_value() {
            let weight = entry.weight;
            if is_late(entry.expected) {
                self.evict(ticket, now);
            } else if self.fits(weight, count, now) {
                self.assign_to(ticket, now);
            } else if let Some((&younger, _)) = self.assigned.range(ticket..).next_back() {
                // So the oldest waiter never waits for another, in any order of limiters.
                self.unassign(younger);
            } else {
                let alarm = self.first_alarm(weight, count, now);
                if let Some(entry) = self.waiting.get_mut(&ticket)
                    && alarm < entry.expected
                    && let Some(waker) = entry.waker.take()
                {
                    entry.expected = entry.due.map_or(Timestamp::NEVER, |_| now);
                    self.woken.push(waker);
                }
                return;
            }
        }
    }

    /// The limit has changed. Every waiter is woken, and those above `capacity` hold up nobody.
    pub(super) fn recall(&mut self, capacity: u32) {
        let mut overweight = Vec::new();
        for (&ticket, entry) in self.waiting.iter_mut().chain(&mut self.assigned) {
            self.woken.extend(entry.waker.take());
            overweight.extend((entry.weight > capacity).then_some(ticket));
        }
        for ticket in overweight {
            self.leave(ticket);
        }
    }

    /// The wakers to wake, once the lock is released.
    pub(super) fn take_woken(&mut self) -> Vec<Waker> {
        std::mem::take(&mut self.woken)
    }

    fn fits(&self, weight: u32, count: &mut dyn Count, now: Timestamp) -> bool {
        count.next_try(self.assigned_weight, weight, now) == Some(Duration::ZERO)
    }

    /// When the first waiter may find room: by a refill, or as assigned permits lapse.
    fn first_alarm(&self, weight: u32, count: &mut dyn Count, now: Timestamp) -> Timestamp {
        let refill = count.next_try(self.assigned_weight, weight, now);
        let lapse = self.expected.first().map(|first| first.0.plus(LATE));
        (refill.map_or(Timestamp::NEVER, |wait| now.plus(wait)))
            .min(lapse.unwrap_or(Timestamp::NEVER))
    }

    fn assign_to(&mut self, ticket: Ticket, now: Timestamp) {
        if let Some(mut entry) = self.remove_waiting(ticket) {
            if entry.due.is_some() {
                entry.expected = entry.expected.min(now);
            }
            self.woken.extend(entry.waker.take());
            self.insert_assigned(ticket, entry);
        }
    }

    /// When the waiter that should move next is expected.
    fn front_expected(&self) -> Timestamp {
        let assigned = self.expected.first().map(|first| first.0);
        let waiting = self.waiting.values().next().map(|entry| entry.expected);
        (assigned.into_iter().chain(waiting).min()).unwrap_or(Timestamp::NEVER)
    }

    fn evict(&mut self, ticket: Ticket, now: Timestamp) {
        self.free_place(ticket);
        let waker = self.leave(ticket).and_then(|entry| entry.waker);
        self.woken.extend(waker);
        if self.roll_call.plus(ROLL_CALL_GAP) <= now || self.roll_call.is_from_other_clock(now) {
            self.call_roll(now);
        }
    }

    /// Wakes the waiters for a rate, so that those who are not polled soon show as late.
    /// On a runtime that is merely busy, each is woken only as its wait doubles.
    fn call_roll(&mut self, now: Timestamp) {
        self.roll_call = now;
        for (ticket, entry) in &mut self.waiting {
            if entry.due.is_some() && now.since(entry.polled) >= entry.polled.since(ticket.issued) {
                entry.expected = entry.expected.min(now);
                self.woken.extend(entry.waker.take());
            }
        }
    }

    fn roll_call_end(&self, now: Timestamp) -> Option<Timestamp> {
        let end = self.roll_call.plus(LATE);
        (self.roll_call..end).contains(&now).then_some(end)
    }

    fn remove_waiting(&mut self, ticket: Ticket) -> Option<Entry> {
        let entry = self.waiting.remove(&ticket)?;
        self.waiting_weight -= u64::from(entry.weight);
        Some(entry)
    }

    fn insert_waiting(&mut self, ticket: Ticket, entry: Entry) {
        self.waiting_weight += u64::from(entry.weight);
        self.waiting.insert(ticket, entry);
    }

    fn insert_assigned(&mut self, ticket: Ticket, entry: Entry) {
        self.assigned_weight += u64::from(entry.weight);
        self.expected.insert((entry.expected, ticket));
        self.assigned.insert(ticket, entry);
    }

    fn remove_assigned(&mut self, ticket: Ticket) -> Option<Entry> {
        let entry = self.assigned.remove(&ticket)?;
        self.assigned_weight -= u64::from(entry.weight);
        self.expected.remove(&(entry.expected, ticket));
        Some(entry)
    }
}

#[cfg(test)]
mod tests;
