//! A limiter's count and its queue, behind one lock.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};
use std::task::Waker;
use std::time::Duration;

use super::Limiter;
use super::queue::{Count, Queue, Ticket};
use crate::control::limiter::{Meter, Rule, Shortage, Timing};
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
    locked: Mutex<Locked>,
}

struct Locked {
    meter: Meter,
    /// What `aside` was last set to.
    set_aside: u32,
    queue: Queue,
}

impl State {
    pub(super) const fn new() -> Self {
        Self {
            aside: AtomicU32::new(0),
            locked: Mutex::new(Locked {
                meter: Meter::new(),
                set_aside: 0,
                queue: Queue::new(),
            }),
        }
    }
}

impl Limiter {
    /// Takes `weight` from the count in this process, at no older waiter's expense.
    /// A caller with no ticket is younger than them all.
    #[inline]
    pub(super) fn take(&self, weight: u32, ticket: Option<Ticket>) -> Result<(), Shortage> {
        if let Some(ticket) = ticket {
            return self.take_in_turn(weight, ticket);
        }
        let less = |left: u32| left.checked_sub(weight);
        match (self.state.aside).fetch_update(Ordering::Relaxed, Ordering::Relaxed, less) {
            Ok(_) => Ok(()),
            Err(_) => self.take_spare(weight),
        }
    }

    fn take_spare(&self, weight: u32) -> Result<(), Shortage> {
        self.locked(|locked, now| {
            let Locked { meter, queue, .. } = locked;
            if !queue.is_empty()
                && !self.counted(meter, |count| queue.has_spare(weight, count, now))
            {
                return Err(Shortage { wait: None });
            }
            meter.take(&self.rule, weight, now)?;
            if let Rule::Rate { per_second, burst } = self.rule
                && burst >= ASIDE_FRACTION
                && queue.is_empty()
            {
                let free = burst.saturating_sub(meter.rate.used(per_second, now));
                locked.set_aside = free.min(burst / ASIDE_FRACTION).min(ASIDE_MOST);
                self.state.aside.store(locked.set_aside, Ordering::Relaxed);
            }
            Ok(())
        })
    }

    fn take_in_turn(&self, weight: u32, ticket: Ticket) -> Result<(), Shortage> {
        let entry = self.locked(|Locked { meter, queue, .. }, now| {
            if !self.counted(meter, |count| queue.enter(ticket, weight, count, now)) {
                return Err(Shortage { wait: None });
            }
            // An adaptive limit may have fallen since the permits were assigned.
            (meter.take(&self.rule, weight, now)).inspect_err(|_| queue.unassign(ticket))?;
            Ok(queue.leave(ticket))
        });
        entry.map(drop)
    }

    /// Undoes a take, or returns the permits of finished work to a concurrency limit.
    pub(crate) fn give_back(&self, weight: u32, timing: Option<Timing>) {
        self.locked(|locked, _| {
            locked.meter.give_back(&self.rule, weight);
            if let Some(timing) = timing {
                locked.meter.observe(&self.rule, timing);
            }
        });
    }

    /// The pushback for a refused caller whose permit is `wait` away.
    pub(super) fn pushback(&self, weight: u32, wait: Duration, deadline: Timestamp) -> Duration {
        let random = sandbox::random();
        self.locked(|locked, now| {
            (locked.meter).promise(&self.rule, weight, wait, deadline, now, random)
        })
    }

    /// The limit in force, and how much of it is in use.
    pub(super) fn reading(&self) -> (u32, u32) {
        #[cfg(feature = "redis")]
        if let Some(fleet) = &self.fleet {
            return fleet.reading();
        }
        self.locked(|locked, now| locked.meter.reading(&self.rule, now))
    }

    pub(super) fn with_queue<R>(
        &self,
        action: impl FnOnce(&mut Queue, &mut dyn Count, Timestamp) -> R,
    ) -> R {
        self.locked(|Locked { meter, queue, .. }, now| {
            self.counted(meter, |count| action(queue, count, now))
        })
    }

    /// Brings the meter up to date, runs `action`, and assigns whatever that has freed.
    #[inline]
    fn locked<R>(&self, action: impl FnOnce(&mut Locked, Timestamp) -> R) -> R {
        let mut locked = lock(&self.state.locked);
        let taken = match std::mem::take(&mut locked.set_aside) {
            0 => 0,
            set_aside => set_aside - self.state.aside.swap(0, Ordering::Relaxed),
        };
        let had_waiters = !locked.queue.is_empty();
        // Read under the lock, so that grants are counted in the order of their times.
        let now = match self.rule.lends() && !had_waiters {
            true => Timestamp::LONG_AGO,
            false => time::now(),
        };
        if let Rule::Rate { per_second, .. } = self.rule {
            locked.meter.rate.charge(per_second, taken, now);
        }
        let result = action(&mut locked, now);
        if had_waiters {
            let woken = self.assign(&mut locked, now);
            drop(locked);
            woken.into_iter().for_each(Waker::wake);
        }
        result
    }

    #[inline(never)]
    fn assign(&self, locked: &mut Locked, now: Timestamp) -> Vec<Waker> {
        let Locked { meter, queue, .. } = locked;
        self.counted(meter, |count| queue.assign(count, now));
        queue.take_woken()
    }

    /// Runs `action` on the count that the queue goes by.
    fn counted<R>(&self, meter: &mut Meter, action: impl FnOnce(&mut dyn Count) -> R) -> R {
        #[cfg(feature = "redis")]
        if let Some(fleet) = &self.fleet {
            return action(&mut *fleet.estimate());
        }
        action(&mut Local(meter, &self.rule))
    }
}

/// A count in this process.
struct Local<'a>(&'a mut Meter, &'a Rule);

impl Count for Local<'_> {
    fn next_try(&mut self, assigned: u64, weight: u32, now: Timestamp) -> Option<Duration> {
        let Self(meter, rule) = self;
        if assigned + u64::from(weight) > rule.capacity().into() && !rule.lends() {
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
