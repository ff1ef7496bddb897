//! A limiter's count and its queue, behind one lock.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};
use std::task::Waker;
use std::time::Duration;

use super::Limiter;
use super::queue::{Count, Queue, Ticket};
use super::status::LimiterStatus;
use crate::control::limiter::{Meter, Rule, Shortage};
use crate::policy::keyed::Worth;
use crate::sync::lock;
use crate::timestamp::Timestamp;
use crate::{sandbox, time};

/// A rate limiter sets aside at most this fraction of its burst, and this many permits.
const ASIDE_FRACTION: u32 = 1024;
const ASIDE_MOST: u32 = 64;

pub(super) struct State {
    /// Permits of a fast rate limiter that can be taken without the lock or the
    /// clock. They count as taken when the lock is next held, which is later than
    /// the truth, so the rate is never exceeded. There are none while anyone waits.
    aside: AtomicU32,
    /// The capacity of the rule in force, or zero if that is the written one.
    capacity: AtomicU32,
    locked: Mutex<Locked>,
}

struct Locked {
    /// The rule in force, if the limit has been changed.
    changed: Option<Rule>,
    meter: Meter,
    /// What `aside` was last set to.
    set_aside: u32,
    queue: Queue,
}

impl State {
    /// See [`Meter::new`].
    pub(super) const fn new(reserves: bool) -> Self {
        Self {
            aside: AtomicU32::new(0),
            capacity: AtomicU32::new(0),
            locked: Mutex::new(Locked {
                changed: None,
                meter: Meter::new(reserves),
                set_aside: 0,
                queue: Queue::new(),
            }),
        }
    }
}

impl Limiter {
    /// Takes `weight` from the count in this process, at no older waiter's expense.
    /// A caller with no ticket is younger than them all.
    ///
    /// It gives the time of the grant, or `LONG_AGO` if that needed no clock.
    #[inline]
    pub(super) fn take(&self, weight: u32, ticket: Option<Ticket>) -> Result<Timestamp, Shortage> {
        let less = |left: u32| left.checked_sub(1);
        let aside = || (self.state.aside).fetch_update(Ordering::Relaxed, Ordering::Relaxed, less);
        match (weight, ticket) {
            (0, _) => Ok(time::now()),
            (_, Some(ticket)) => self.take_in_turn(weight, ticket),
            (1, None) if aside().is_ok() => Ok(Timestamp::LONG_AGO),
            _ => self.take_spare(weight),
        }
    }

    fn take_spare(&self, weight: u32) -> Result<Timestamp, Shortage> {
        self.locked(|locked, rule, now| {
            let Locked { meter, queue, .. } = locked;
            if !queue.is_empty()
                && !self.counted(meter, rule, |count| queue.has_spare(weight, count, now))
            {
                return Err(Shortage { wait: None });
            }
            meter.take(rule, weight, now)?;
            if let Rule::Rate { per_second, burst } = *rule
                && burst >= ASIDE_FRACTION
                && queue.is_empty()
                // A refund needs the time of its grant.
                && !self.refunds.are_usual()
            {
                let free = burst.saturating_sub(meter.rate.used(per_second, now));
                locked.set_aside = free.min(burst / ASIDE_FRACTION).min(ASIDE_MOST);
                self.state.aside.store(locked.set_aside, Ordering::Relaxed);
            }
            Ok(now)
        })
    }

    fn take_in_turn(&self, weight: u32, ticket: Ticket) -> Result<Timestamp, Shortage> {
        let taken = self.locked(|Locked { meter, queue, .. }, rule, now| {
            if !self.counted(meter, rule, |count| queue.enter(ticket, weight, count, now)) {
                return Err(Shortage { wait: None });
            }
            // The limit may have fallen since the permits were assigned.
            (meter.take(rule, weight, now)).inspect_err(|_| queue.unassign(ticket))?;
            Ok((now, queue.leave(ticket)))
        });
        taken.map(|(now, _entry)| now)
    }

    /// Undoes a take at `granted`, or returns the permits of finished work to a concurrency limit.
    pub(super) fn give_back(&self, weight: u32, granted: Timestamp) {
        self.with_meter(|meter, rule, now| meter.give_back(rule, weight, granted, now));
    }

    /// The pushback for a refused caller whose permit is `wait` away.
    pub(super) fn pushback(&self, weight: u32, wait: Duration, deadline: Timestamp) -> Duration {
        let random = sandbox::random();
        self.with_meter(|meter, rule, now| meter.promise(rule, weight, wait, deadline, now, random))
    }

    /// The greatest weight that can be granted under the rule in force.
    #[inline]
    pub(super) fn capacity(&self) -> u32 {
        match self.state.capacity.load(Ordering::Relaxed) {
            0 => self.rule.capacity(),
            changed => changed,
        }
    }

    pub(super) fn rule_in_force(&self) -> Rule {
        lock(&self.state.locked).changed.unwrap_or(self.rule)
    }

    /// Puts `new` in force, and has every waiter look again.
    pub(super) fn put_in_force(&self, new: Rule) {
        #[cfg(feature = "redis")]
        if let Some(fleet) = &self.fleet {
            fleet.put_in_force(new);
        }
        self.locked(|locked, old, now| {
            if *old != new {
                locked.meter.reading(old, now);
                locked.meter.change(old, &new);
                locked.changed = Some(new);
                (self.state.capacity).store(new.capacity(), Ordering::Relaxed);
                locked.queue.recall(new.capacity());
            }
        });
    }

    /// The state of its own count, without those of its keys.
    pub(super) fn own_status(&self) -> LimiterStatus {
        let status = self.locked(|Locked { meter, queue, .. }, rule, now| {
            let (limit, in_use) = meter.reading(rule, now);
            LimiterStatus {
                limit,
                in_use,
                queued: queue.callers(),
                per_second: meter.per_second(rule),
            }
        });
        #[cfg(feature = "redis")]
        if let Some(fleet) = &self.fleet {
            return fleet.status(status);
        }
        status
    }

    /// What forgetting its count would lose. It wakes nobody.
    pub(super) fn worth_of_count(&self, now: Timestamp) -> Worth {
        let mut locked = lock(&self.state.locked);
        let rule = locked.changed.unwrap_or(self.rule);
        self.count_aside(&mut locked, &rule, || now);
        if !locked.queue.is_empty() || locked.meter.reading(&rule, now).1 > 0 {
            Worth::Keeping
        } else if locked.meter.has_adapted() {
            Worth::Little
        } else {
            Worth::Nothing
        }
    }

    /// For a concurrency limit, `action` may be given `LONG_AGO` as the time.
    pub(super) fn with_meter<R>(
        &self,
        action: impl FnOnce(&mut Meter, &Rule, Timestamp) -> R,
    ) -> R {
        self.locked(|locked, rule, now| action(&mut locked.meter, rule, now))
    }

    pub(super) fn with_queue<R>(
        &self,
        action: impl FnOnce(&mut Queue, &mut dyn Count, Timestamp) -> R,
    ) -> R {
        self.locked(|Locked { meter, queue, .. }, rule, now| {
            self.counted(meter, rule, |count| action(queue, count, now))
        })
    }

    /// Brings the meter up to date, runs `action`, and assigns whatever that has freed.
    #[inline]
    fn locked<R>(&self, action: impl FnOnce(&mut Locked, &Rule, Timestamp) -> R) -> R {
        let mut locked = lock(&self.state.locked);
        let changed;
        let rule = match &locked.changed {
            None => &self.rule,
            Some(rule) => {
                changed = *rule;
                &changed
            }
        };
        let had_waiters = !locked.queue.is_empty();
        // Read under the lock, so that grants are counted in the order of their times.
        let now = self.count_aside(&mut locked, rule, || match rule.lends() && !had_waiters {
            true => Timestamp::LONG_AGO,
            false => time::now(),
        });
        let result = action(&mut locked, rule, now);
        if had_waiters {
            let woken = self.assign(&mut locked, now);
            drop(locked);
            woken.into_iter().for_each(Waker::wake);
        }
        result
    }

    /// Takes back what is set aside, and then counts what was taken of it at `now`.
    #[inline]
    fn count_aside(
        &self,
        locked: &mut Locked,
        rule: &Rule,
        now: impl FnOnce() -> Timestamp,
    ) -> Timestamp {
        let taken = match std::mem::take(&mut locked.set_aside) {
            0 => 0,
            set_aside => set_aside - self.state.aside.swap(0, Ordering::Relaxed),
        };
        let now = now();
        if let Rule::Rate { per_second, .. } = *rule {
            locked.meter.rate.charge(per_second, taken, now);
        }
        now
    }

    #[inline(never)]
    fn assign(&self, locked: &mut Locked, now: Timestamp) -> Vec<Waker> {
        let rule = locked.changed.unwrap_or(self.rule);
        let Locked { meter, queue, .. } = locked;
        self.counted(meter, &rule, |count| queue.assign(count, now));
        queue.take_woken()
    }

    /// Runs `action` on the count that the queue goes by.
    fn counted<R>(
        &self,
        meter: &mut Meter,
        rule: &Rule,
        action: impl FnOnce(&mut dyn Count) -> R,
    ) -> R {
        #[cfg(feature = "redis")]
        if let Some(fleet) = &self.fleet {
            return action(&mut *fleet.estimate());
        }
        action(&mut Local(meter, rule))
    }
}

/// A count in this process.
struct Local<'a>(&'a mut Meter, &'a Rule);

impl Count for Local<'_> {
    fn next_try(&mut self, assigned: u64, weight: u32, now: Timestamp) -> Option<Duration> {
        let Self(meter, rule) = self;
        if assigned + u64::from(weight) > u64::from(rule.capacity()) && !rule.lends() {
            return None;
        }
        meter.wait(rule, assigned, weight, now)
    }

    fn least_wait(&mut self, ahead: u64, weight: u32, now: Timestamp) -> Option<Duration> {
        let Self(meter, rule) = self;
        if rule.lends() {
            return None;
        }
        meter.wait(rule, ahead, weight, now)
    }
}
