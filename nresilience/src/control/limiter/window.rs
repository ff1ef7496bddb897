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
    weight: u64,
}

fn most_entries(quota: u32) -> usize {
    quota.min(ENTRIES) as usize + 2
}

#[derive(Debug)]
pub(super) struct SlidingWindow {
    log: VecDeque<Entry>,
    /// It is above the quota if a grant was settled up, or the quota was lowered.
    used: u64,
    /// Whether the first grant allocates the whole log, so that no other allocates.
    reserves: bool,
}

impl SlidingWindow {
    pub(super) const fn new(reserves: bool) -> Self {
        Self {
            log: VecDeque::new(),
            used: 0,
            reserves,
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
        let weight = u64::from(weight);
        self.expire(period, now);
        if self.used + weight > u64::from(quota) {
            return Err(self.wait(quota, period, weight, now));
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
                if self.reserves {
                    (self.log).reserve_exact(most_entries(quota).saturating_sub(self.log.len()));
                }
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
        self.expire(period, now);
        let mut used = self.used;
        let mut wait = Duration::ZERO;
        for entry in &self.log {
            if used + rest <= u64::from(quota) {
                break;
            }
            used -= entry.weight;
            wait = entry.last.plus(period).since(now);
        }
        wait.saturating_add(period.saturating_mul(u32::try_from(periods).unwrap_or(u32::MAX)))
    }

    /// Changes the grant that was made at `granted` from `from` to `to`, in its place.
    pub(super) fn settle(
        &mut self,
        period: Duration,
        granted: Timestamp,
        (from, to): (u32, u32),
        now: Timestamp,
    ) {
        self.expire(period, now);
        let index = self.log.partition_point(|entry| entry.last < granted);
        let is_full = self.log.len() >= most_entries(ENTRIES);
        let (less, more) = (from.saturating_sub(to), u64::from(to.saturating_sub(from)));
        match self.log.get_mut(index) {
            Some(entry) if entry.first <= granted => {
                let less = entry.weight.min(less.into());
                entry.weight = entry.weight + more - less;
                self.used = self.used + more - less;
                if entry.weight == 0 {
                    self.log.remove(index);
                }
            }
            _ if more == 0 || granted.plus(period) <= now => {}
            // It had no weight, and so has no entry.
            Some(later) if is_full => {
                (later.first, later.weight) = (granted, later.weight + more);
                self.used += more;
            }
            _ => {
                let entry = Entry {
                    first: granted,
                    last: granted,
                    weight: more,
                };
                self.log.insert(index, entry);
                self.used += more;
            }
        }
    }

    pub(super) fn used(&mut self, period: Duration, now: Timestamp) -> u32 {
        self.expire(period, now);
        u32::try_from(self.used).unwrap_or(u32::MAX)
    }

    fn expire(&mut self, period: Duration, now: Timestamp) {
        if self
            .log
            .back()
            .is_some_and(|entry| entry.last.is_from_other_clock(now))
        {
            for entry in &mut self.log {
                (entry.first, entry.last) = (entry.first.min(now), entry.last.min(now));
            }
        }
        while let Some(entry) = self.log.front()
            && entry.last.plus(period) <= now
        {
            self.used -= entry.weight;
            self.log.pop_front();
        }
    }
}
