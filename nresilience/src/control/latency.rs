//! Quantiles of latency over a sliding window, in bounded memory.

use std::time::Duration;

use super::ring::Ring;
use crate::timestamp::Timestamp;

/// The samples below which there is no answer.
const WARM: u64 = 20;
/// The window slides in this many steps.
const SLICES: usize = 4;
/// Eight buckets to each doubling, so a bucket's top is at most 12.5% above its
/// bottom. They reach from a microsecond to over four hours.
const BUCKETS: usize = 256;

/// The span over which a dependency's own normal is learned.
pub(crate) const BASELINE: Duration = Duration::from_secs(300);

/// A log-linear histogram for each slice of the window, at most 4 KB in all.
///
/// `hdrhistogram` and the sketch crates neither slide nor fit in a few KB, and
/// most cannot promise an answer that is never below the true value.
#[derive(Debug)]
pub(crate) struct Estimate {
    slices: [Slice; SLICES],
    ring: Ring<SLICES>,
}

#[derive(Debug)]
struct Slice {
    counts: Option<Box<[u32; BUCKETS]>>,
    total: u64,
    highest: usize,
}

impl Slice {
    fn clear(&mut self) {
        if let Some(counts) = &mut self.counts {
            counts.fill(0);
        }
        (self.total, self.highest) = (0, 0);
    }
}

impl Estimate {
    pub(crate) const fn new() -> Self {
        Self {
            slices: [const {
                Slice {
                    counts: None,
                    total: 0,
                    highest: 0,
                }
            }; SLICES],
            ring: Ring::new(),
        }
    }

    pub(crate) fn record(&mut self, latency: Duration, window: Duration, now: Timestamp) {
        let current = self.slide(window, now);
        let (slice, bucket) = (&mut self.slices[current], bucket_of(latency));
        let count = &mut slice.counts.get_or_insert_with(|| Box::new([0; BUCKETS]))[bucket];
        if *count < u32::MAX {
            *count += 1;
            slice.total += 1;
            slice.highest = slice.highest.max(bucket);
        }
    }

    /// Never below the true quantile, and at most 12.5% or a microsecond above.
    pub(crate) fn quantile(
        &mut self,
        quantile: f64,
        window: Duration,
        now: Timestamp,
    ) -> Option<Duration> {
        self.slide(window, now);
        let total: u64 = self.slices.iter().map(|slice| slice.total).sum();
        if total < WARM {
            return None;
        }
        let rank = (quantile * total as f64 - 1e-9).ceil() as u64;
        let (allowed_above, mut at_or_above) = (total - rank.clamp(1, total), 0);
        let highest = self.slices.iter().map(|slice| slice.highest).max()?;
        let bucket = (0..=highest).rev().find(|&bucket| {
            let counts = self.slices.iter().filter_map(|slice| slice.counts.as_ref());
            at_or_above += counts.map(|counts| u64::from(counts[bucket])).sum::<u64>();
            at_or_above > allowed_above
        })?;
        Some(top_of(bucket))
    }

    fn slide(&mut self, window: Duration, now: Timestamp) -> usize {
        self.ring
            .slide(window, now, |expired| self.slices[expired].clear())
    }
}

fn bucket_of(latency: Duration) -> usize {
    // Less one, so that a bucket includes its top.
    let micros = latency.as_nanos().saturating_sub(1) / 1_000;
    let shift = micros.max(8).ilog2() - 3;
    (shift as usize * 8 + (micros >> shift) as usize).min(BUCKETS - 1)
}

fn top_of(bucket: usize) -> Duration {
    if bucket == BUCKETS - 1 {
        return Duration::MAX;
    }
    let shift = (bucket / 8).saturating_sub(1);
    Duration::from_micros(((bucket - shift * 8 + 1) as u64) << shift)
}
