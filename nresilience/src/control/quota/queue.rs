//! The requests that wait for a quota, in the order in which their calls began.
//!
//! Whoever changes the quota decides for the waiters, so one that is not being polled
//! holds up nobody. After any method, wake those that [`Queue::woken`] gives.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Admission, Answer, Quota, Request, Ticket};
use crate::timestamp::Timestamp;

/// Only the first waiter keeps the exact time. The others look this often, in case
/// it is not being polled.
const BACKSTOP: Duration = Duration::from_secs(1);

/// A request that asks to go, and how long its call can wait.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Caller {
    pub(crate) request: Request,
    pub(crate) call_began: Timestamp,
    pub(crate) deadline: Timestamp,
    /// The furthest reset that it waits for.
    pub(crate) longest_wait: Duration,
    /// Whether it loses little by being throttled, and so makes a good probe.
    pub(crate) can_retry: bool,
}

/// A ticket, or a refusal with the time to the reset.
pub(crate) type Decision = Result<Ticket, Duration>;

/// A waiter's place in the order.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) struct Place(Timestamp, u64);

/// A quota and its waiters, each of which is woken by a `W`.
#[derive(Debug)]
pub(crate) struct Queue<W> {
    quota: Quota,
    waiting: BTreeMap<Place, (Waiter, W)>,
    /// Until each waiter comes for it.
    decided: BTreeMap<Place, Decision>,
    arrivals: u64,
    /// When time alone may next change a decision.
    alarm: Timestamp,
    woken: Vec<W>,
}

#[derive(Clone, Copy, Debug)]
struct Waiter {
    caller: Caller,
    /// Unless a hold has covered it, nothing shows that it shares the quota. So it
    /// goes, whatever is in flight, while it still has half its time.
    goes_at: Timestamp,
}

impl Waiter {
    /// The decision, or when to ask again: now, if it leaves a probe to others.
    fn ask(
        &mut self,
        quota: &mut Quota,
        may_probe: bool,
        now: Timestamp,
    ) -> Result<Decision, Timestamp> {
        let caller = &self.caller;
        match quota.admission(caller.request, now) {
            Admission::Held { reset, .. }
                if caller.deadline <= reset || caller.longest_wait < reset.since(now) =>
            {
                Ok(Err(reset.since(now)))
            }
            Admission::Held { next, .. } => {
                self.goes_at = Timestamp::NEVER;
                Err(next)
            }
            Admission::Undecided(until) if now < self.goes_at => Err(until.min(self.goes_at)),
            Admission::Probe if !may_probe => Err(now),
            _ => Ok(Ok(quota.send(caller.request, now))),
        }
    }
}

impl<W: Clone> Queue<W> {
    pub(crate) fn new(quota: Quota) -> Self {
        Self {
            quota,
            waiting: BTreeMap::new(),
            decided: BTreeMap::new(),
            arrivals: 0,
            alarm: Timestamp::NEVER,
            woken: Vec::new(),
        }
    }

    pub(crate) fn quota(&self) -> &Quota {
        &self.quota
    }

    /// Decides for `caller`, or gives it a place, with the waker that `waker` makes.
    pub(crate) fn arrive(
        &mut self,
        caller: Caller,
        waker: impl FnOnce() -> W,
        now: Timestamp,
    ) -> Result<Decision, (Place, W)> {
        self.catch_up(now);
        let goes_at = match caller.deadline {
            Timestamp::NEVER => Timestamp::NEVER,
            deadline => now.plus(deadline.since(now) / 2),
        };
        let mut waiter = Waiter { caller, goes_at };
        waiter.ask(&mut self.quota, true, now).map_err(|next| {
            if next < self.alarm {
                self.alarm = next;
                self.wake_first();
            }
            self.arrivals += 1;
            let (place, waker) = (Place(caller.call_began, self.arrivals), waker());
            self.waiting.insert(place, (waiter, waker.clone()));
            (place, waker)
        })
    }

    /// The decision for a waiter, which then has no place any more, or when to ask again.
    pub(crate) fn poll(&mut self, place: Place, now: Timestamp) -> Result<Decision, Timestamp> {
        self.catch_up(now);
        (self.decided.remove(&place)).ok_or_else(|| match self.is_first(place) {
            true => self.alarm,
            false => now.plus(BACKSTOP),
        })
    }

    /// A waiter no longer waits for a reset.
    pub(crate) fn hurry(&mut self, place: Place, now: Timestamp) {
        let Some((waiter, _)) = self.waiting.get_mut(&place) else {
            return;
        };
        waiter.caller.longest_wait = Duration::ZERO;
        if let Ok(decision) = waiter.ask(&mut self.quota, true, now) {
            self.remove(place);
            self.decided.insert(place, decision);
        }
    }

    /// A waiter has been dropped.
    pub(crate) fn leave(&mut self, place: Place, now: Timestamp) {
        self.remove(place);
        if let Some(Ok(ticket)) = self.decided.remove(&place) {
            self.finish(&ticket, None, now);
        }
    }

    /// The request is no longer in flight.
    pub(crate) fn finish(&mut self, ticket: &Ticket, answer: Option<&Answer>, now: Timestamp) {
        if self.quota.finish(ticket, answer, self.alarm, now) && !self.waiting.is_empty() {
            self.alarm = now;
        }
        self.catch_up(now);
    }

    /// In the order in which they should go.
    pub(crate) fn woken(&mut self) -> Vec<W> {
        std::mem::take(&mut self.woken)
    }

    /// Decides for every waiter that it can, if the alarm is due. A probe goes to one
    /// that cannot retry only in a second round, when no other has taken it.
    fn catch_up(&mut self, now: Timestamp) {
        for is_second_round in [false, true] {
            if now < self.alarm {
                return;
            }
            self.alarm = Timestamp::NEVER;
            self.waiting.retain(|place, (waiter, waker)| {
                let may_probe = is_second_round || waiter.caller.can_retry;
                let asked = waiter.ask(&mut self.quota, may_probe, now);
                match asked {
                    Ok(decision) => {
                        self.decided.insert(*place, decision);
                        self.woken.push(waker.clone());
                    }
                    Err(next) => self.alarm = self.alarm.min(next),
                }
                asked.is_err()
            });
            self.wake_first();
        }
    }

    fn remove(&mut self, place: Place) {
        let was_first = self.is_first(place);
        self.waiting.remove(&place);
        if was_first {
            self.wake_first();
        }
    }

    fn is_first(&self, place: Place) -> bool {
        self.waiting.keys().next() == Some(&place)
    }

    fn wake_first(&mut self) {
        let first = self.waiting.values().next();
        self.woken.extend(first.map(|(_, waker)| waker.clone()));
    }
}
