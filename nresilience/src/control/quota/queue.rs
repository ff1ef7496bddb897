//! The requests that wait for a quota, in the order in which their calls began.
//!
//! Whoever changes the quota decides for the waiters, so one that is not being polled
//! holds up nobody. After any method, wake those that [`Queue::woken`] gives.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Admission, Answer, Quota, RECENT, Request, Ticket};
use crate::timestamp::Timestamp;

/// Only the first waiter keeps the exact time. The others look this often, in case
/// it is not being polled.
const BACKSTOP: Duration = Duration::from_secs(1);

/// A write waits for the answers to other requests only while it has more time than this.
const WRITE_KEEPS: Duration = Duration::from_secs(10);

/// A request that asks to go, and how long its call can wait.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Caller {
    pub(crate) request: Request,
    pub(crate) call_began: Timestamp,
    pub(crate) deadline: Timestamp,
    /// The furthest reset that it waits for.
    pub(crate) longest_wait: Duration,
    pub(crate) is_retry: bool,
    /// Whether there is a copy of it to send again.
    pub(crate) is_replayable: bool,
    pub(crate) is_repeatable: bool,
}

/// A ticket, or a refusal with the time to the reset. That is zero if its turn came too late.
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
    /// Whether a hold or a backoff has taken some of its time.
    has_waited: bool,
}

/// Who is asked in each pass over the waiters.
#[derive(Clone, Copy)]
enum Round {
    /// Those that have long waited on a route that has had no answer yet. It may have a
    /// quota of its own, which a hold that is renewed at each reset would never find out.
    NewRoutes,
    /// All, but a probe goes only to one that loses little by being throttled.
    InOrder,
    LeftoverProbes,
}

impl Caller {
    /// The time that it should have for its answer. The answers of other routes say
    /// little of a new one, so that keeps half of what its call had.
    fn time_needed(&self, quota: &Quota) -> Duration {
        let is_new = !self.is_retry && quota.routes.get(self.request.route).is_none();
        let half = (self.deadline.since(self.call_began) / 2).min(RECENT);
        (quota.time_needed()).max(if is_new { half } else { Duration::ZERO })
    }

    /// How long it waits for the answers to others, out of the time that it has `left`.
    fn patience(&self, left: Duration) -> Duration {
        match self.is_repeatable {
            true => left / 2,
            false => (left / 2).min(left.saturating_sub(WRITE_KEEPS)),
        }
    }
}

impl Waiter {
    /// `None` if it is not asked at all.
    fn may_probe_in(&self, round: Round, quota: &Quota, now: Timestamp) -> Option<bool> {
        let caller = &self.caller;
        let loses_little = caller.is_replayable && !caller.is_retry;
        match round {
            Round::NewRoutes if now < caller.call_began.plus(RECENT) => None,
            Round::NewRoutes if quota.routes.get(caller.request.route).is_some() => None,
            Round::NewRoutes | Round::InOrder => Some(loses_little),
            Round::LeftoverProbes => Some(true),
        }
    }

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
                (self.has_waited, self.goes_at) = (true, Timestamp::NEVER);
                Err(next)
            }
            Admission::Undecided(until) if now < self.goes_at => Err(until.min(self.goes_at)),
            Admission::Probe if !may_probe => Err(now),
            // To be cut at the deadline would leave the caller not knowing whether it was done.
            _ if self.has_waited
                && !caller.is_repeatable
                && caller.deadline <= now.plus(caller.time_needed(quota)) =>
            {
                Ok(Err(Duration::ZERO))
            }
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
            deadline => now.plus(caller.patience(deadline.since(now))),
        };
        let mut waiter = Waiter {
            caller,
            goes_at,
            has_waited: caller.is_retry,
        };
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

    /// Decides for every waiter that it can, if the alarm is due.
    fn catch_up(&mut self, now: Timestamp) {
        if now < self.alarm {
            return;
        }
        for round in [Round::NewRoutes, Round::InOrder, Round::LeftoverProbes] {
            self.alarm = Timestamp::NEVER;
            self.waiting.retain(|place, (waiter, waker)| {
                let asked = match waiter.may_probe_in(round, &self.quota, now) {
                    Some(may_probe) => waiter.ask(&mut self.quota, may_probe, now),
                    None => Err(now),
                };
                match asked {
                    Ok(decision) => {
                        self.decided.insert(*place, decision);
                        self.woken.push(waker.clone());
                    }
                    Err(next) => self.alarm = self.alarm.min(next),
                }
                asked.is_err()
            });
            if now < self.alarm {
                break;
            }
        }
        self.wake_first();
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
