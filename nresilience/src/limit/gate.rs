//! The state of a limiter behind its lock, and its queue.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::timeout;

use crate::control::limiter::{Meter, Rule, Shortage, Timing};
use crate::sync::lock;
use crate::time;
use crate::timestamp::Timestamp;

/// A rate limiter sets aside at most this fraction of its burst, and this many permits.
const ASIDE_FRACTION: u32 = 1024;
const ASIDE_MOST: u32 = 64;

pub(crate) struct Gate {
    /// Permits of a fast rate limiter that can be taken without the lock or the
    /// clock. They count as taken when the lock is next held, which is later than
    /// the truth, so the rate is never exceeded.
    aside: AtomicU32,
    counted: Mutex<Counted>,
    queued: AtomicU32,
    /// Held by the caller at the head of the queue. tokio's mutex is first come
    /// first served, and safe to cancel.
    head: tokio::sync::Mutex<()>,
    returned: Notify,
}

struct Counted {
    meter: Meter,
    /// What `aside` was last set to.
    set_aside: u32,
}

/// A place in the queue.
pub(crate) struct Place<'a>(&'a Gate);

impl Gate {
    pub(crate) const fn new() -> Self {
        Self {
            aside: AtomicU32::new(0),
            counted: Mutex::new(Counted {
                meter: Meter::new(),
                set_aside: 0,
            }),
            queued: AtomicU32::new(0),
            head: tokio::sync::Mutex::const_new(()),
            returned: Notify::const_new(),
        }
    }

    #[inline]
    pub(crate) fn queued(&self) -> u32 {
        self.queued.load(Ordering::SeqCst)
    }

    /// Takes `weight`, whoever is waiting.
    #[inline]
    pub(crate) fn take(&self, rule: &Rule, weight: u32) -> Result<(), Shortage> {
        match self
            .aside
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| {
                left.checked_sub(weight)
            }) {
            Ok(_) => Ok(()),
            Err(_) => self.take_counted(rule, weight),
        }
    }

    fn take_counted(&self, rule: &Rule, weight: u32) -> Result<(), Shortage> {
        self.count(rule, |counted, now| {
            counted.meter.take(rule, weight, now)?;
            if let Rule::Rate { per_second, burst } = *rule
                && burst >= ASIDE_FRACTION
            {
                let free = burst.saturating_sub(counted.meter.rate.used(per_second, now));
                counted.set_aside = free.min(burst / ASIDE_FRACTION).min(ASIDE_MOST);
                self.aside.store(counted.set_aside, Ordering::Relaxed);
            }
            Ok(())
        })
    }

    /// Brings the meter up to date, and runs `action` on it.
    fn count<R>(&self, rule: &Rule, action: impl FnOnce(&mut Counted, Timestamp) -> R) -> R {
        let mut counted = lock(&self.counted);
        let set_aside = std::mem::take(&mut counted.set_aside);
        let taken = if set_aside > 0 {
            set_aside - self.aside.swap(0, Ordering::Relaxed)
        } else {
            0
        };
        // Read under the lock, so that grants are counted in the order of their times.
        let now = if rule.lends() {
            Timestamp::LONG_AGO
        } else {
            time::now()
        };
        if let Rule::Rate { per_second, .. } = *rule {
            counted.meter.rate.charge(per_second, taken, now);
        }
        action(&mut counted, now)
    }

    /// Undoes a `take`, or ends a loan.
    pub(crate) fn give_back(&self, rule: &Rule, weight: u32, timing: Option<Timing>) {
        self.count(rule, |counted, _| {
            counted.meter.give_back(rule, weight);
            if let Some(timing) = timing {
                counted.meter.observe(rule, timing);
            }
        });
        if self.queued() > 0 {
            self.returned.notify_one();
        }
    }

    /// The pushback for a caller that is refused.
    pub(crate) fn pushback(
        &self,
        rule: &Rule,
        weight: u32,
        shortage: Shortage,
    ) -> Option<Duration> {
        let wait = shortage.wait?;
        Some(self.count(rule, |counted, now| {
            counted
                .meter
                .promise(rule, weight, wait, now, crate::sandbox::random())
        }))
    }

    pub(crate) fn reading(&self, rule: &Rule) -> (u32, u32) {
        self.count(rule, |counted, now| counted.meter.reading(rule, now))
    }

    /// A place in the queue, if fewer than `length` are in it.
    pub(crate) fn join(&self, length: u32) -> Option<Place<'_>> {
        let one_more = |queued: u32| (queued < length).then(|| queued + 1);
        self.queued
            .fetch_update(Ordering::SeqCst, Ordering::SeqCst, one_more)
            .ok()?;
        Some(Place(self))
    }
}

impl Place<'_> {
    /// Waits for the head of the queue, and holds it.
    pub(crate) async fn head(&self) -> tokio::sync::MutexGuard<'_, ()> {
        self.0.head.lock().await
    }

    /// Waits for the head of the queue, then until it has taken `weight`.
    pub(crate) async fn take(self, rule: &Rule, weight: u32) {
        let _head = self.head().await;
        while let Err(shortage) = self.0.take(rule, weight) {
            let returned = self.0.returned.notified();
            match shortage.wait {
                Some(wait) => drop(timeout(wait, returned).await),
                None => returned.await,
            }
        }
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.0.queued.fetch_sub(1, Ordering::SeqCst);
    }
}
