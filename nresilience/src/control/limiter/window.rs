//! A quota over a sliding window, from a bounded log of grants.

use std::collections::VecDeque;
use std::time::Duration;

use crate::timestamp::Timestamp;

/// Above this quota, grants within this fraction of the period share an entry.
const ENTRIES: u32 = 1024;

/// Grants made from `first` to `last`. They all leave the window with the last,
/// which errs on the side of the quota.
#[derive(Debug)]
struct Entry {
    first: Timestamp,
    last: Timestamp,
    weight: u32,
}

#[derive(Debug)]
pub(super) struct SlidingWindow {
    log: VecDeque<Entry>,
    used: u32,
}

impl SlidingWindow {
    pub(super) const fn new() -> Self {
        Self {
            log: VecDeque::new(),
            used: 0,
        }
    }

    /// Takes `weight`, or gives the time until that is possible.
    pub(super) fn take(
        &mut self,
        quota: u32,
        period: Duration,
        weight: u32,
        now: Timestamp,
    ) -> Result<(), Duration> {
        if weight > quota - self.used(period, now) {
            return Err(self.wait(quota, period, weight.into(), now));
        }
        self.used += weight;
        let grain = if quota > ENTRIES {
            period / ENTRIES
        } else {
            Duration::ZERO
        };
        match self.log.back_mut() {
            Some(entry) if now.since(entry.first) <= grain => {
                entry.last = entry.last.max(now);
                entry.weight += weight;
            }
            _ if weight == 0 => {}
            _ => {
                // All at once, so that only the first grant allocates.
                let most = quota.min(ENTRIES) as usize + 2;
                self.log.reserve_exact(most.saturating_sub(self.log.len()));
                self.log.push_back(Entry {
                    first: now,
                    last: now,
                    weight,
                });
            }
        }
        Ok(())
    }

    /// The time until `total` has been available. Each whole quota before its last
    /// permit adds a period.
    pub(super) fn wait(
        &mut self,
        quota: u32,
        period: Duration,
        total: u64,
        now: Timestamp,
    ) -> Duration {
        let periods = total.saturating_sub(1) / u64::from(quota);
        let rest = total - periods * u64::from(quota);
        let mut free = u64::from(quota - self.used(period, now));
        let mut wait = Duration::ZERO;
        for entry in &self.log {
            if free >= rest {
                break;
            }
            free += u64::from(entry.weight);
            wait = entry.last.plus(period).since(now);
        }
        wait.saturating_add(period.saturating_mul(u32::try_from(periods).unwrap_or(u32::MAX)))
    }

    pub(super) fn give_back(&mut self, mut weight: u32) {
        while let Some(entry) = self.log.back_mut().filter(|_| weight > 0) {
            let part = weight.min(entry.weight);
            entry.weight -= part;
            self.used -= part;
            weight -= part;
            if entry.weight == 0 {
                self.log.pop_back();
            }
        }
    }

    pub(super) fn used(&mut self, period: Duration, now: Timestamp) -> u32 {
        if self
            .log
            .back()
            .is_some_and(|entry| entry.last.is_from_other_clock(now))
        {
            for entry in &mut self.log {
                (entry.first, entry.last) = (entry.first.min(now), entry.last.min(now));
            }
        }
        while let Some(entry) = self
            .log
            .pop_front_if(|entry| entry.last.plus(period) <= now)
        {
            self.used -= entry.weight;
        }
        self.used
    }
}
