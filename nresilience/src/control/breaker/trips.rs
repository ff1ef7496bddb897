//! The rules that open a closed breaker.

use std::time::Duration;

use super::window::{Counts, Window};
use super::{Breaker, Sample};
use crate::control::latency::{BASELINE, Estimate};
use crate::timestamp::{Timestamp, scale};

// The default rule.
const OUTAGE_SPAN: Duration = Duration::from_secs(1);
const OUTAGE_ATTEMPTS: u32 = 20;
const OUTAGE_SHARE: f64 = 0.75;
const OUTAGE_RUN: u32 = 5;

const BASELINE_SAMPLES: u32 = 100;
const BASELINE_FLOOR: f64 = 0.05;

/// The evidence that a closed breaker holds.
#[derive(Debug)]
pub(super) struct Trips {
    failures_in_a_row: u32,
    outage: Option<Outage>,
    shares: Option<Box<Shares>>,
}

impl Trips {
    pub(super) const fn new() -> Self {
        Self {
            failures_in_a_row: 0,
            outage: None,
            shares: None,
        }
    }

    /// Whether no failure is remembered, so that a success changes nothing.
    pub(super) fn is_quiet(&self) -> bool {
        self.failures_in_a_row == 0 && self.outage.is_none()
    }

    /// Takes a sample, and says whether the breaker should open.
    pub(super) fn record(&mut self, breaker: &Breaker, sample: Sample, now: Timestamp) -> bool {
        self.failures_in_a_row = if sample.failed {
            self.failures_in_a_row.saturating_add(1)
        } else {
            0
        };
        let down = match breaker.consecutive_failures {
            Some(limit) => {
                self.outage = None;
                self.failures_in_a_row >= limit
            }
            None => self.record_outage(sample.failed, now),
        };
        let degraded = breaker.measures_shares()
            && self
                .shares
                .get_or_insert_with(Shares::new)
                .record(breaker, sample, now);
        down || degraded
    }

    fn record_outage(&mut self, failed: bool, now: Timestamp) -> bool {
        if failed && self.outage.is_none() {
            self.outage = Some(Outage {
                began: now,
                seen: 0,
                latest: 0,
                second: Window::new(),
            });
        }
        let Some(outage) = &mut self.outage else {
            return false;
        };
        outage.record(failed, now);
        let down = now.since(outage.began) >= OUTAGE_SPAN
            && outage.seen >= OUTAGE_ATTEMPTS
            && outage.share() >= OUTAGE_SHARE
            && self.failures_in_a_row >= OUTAGE_RUN;
        if outage.share() == 0.0 {
            self.outage = None;
        }
        down
    }

    pub(super) fn is_slow(&mut self, breaker: &Breaker, sample: Sample, now: Timestamp) -> bool {
        breaker.watches_latency()
            && self
                .shares
                .get_or_insert_with(Shares::new)
                .is_slow(breaker, sample, now)
    }

    /// How near the nearest rule is to opening the breaker: 1 is there.
    pub(super) fn pressure(&self, breaker: &Breaker) -> f64 {
        let down = match (breaker.consecutive_failures, &self.outage) {
            (Some(limit), _) => f64::from(self.failures_in_a_row) / f64::from(limit),
            (None, Some(outage)) => outage.share() / OUTAGE_SHARE,
            (None, None) => 0.0,
        };
        self.shares
            .as_ref()
            // A reload may have removed the rules that measured them.
            .filter(|_| breaker.measures_shares())
            .map_or(down, |shares| shares.pressure(breaker).max(down))
    }

    /// Forgets the incident, and keeps what was learned to be normal.
    pub(super) fn forget_incident(&mut self) {
        (self.failures_in_a_row, self.outage) = (0, None);
        if let Some(shares) = &mut self.shares {
            shares.recent = Window::new();
        }
    }
}

/// What the default rule has sampled since a failure.
#[derive(Debug)]
struct Outage {
    began: Timestamp,
    seen: u32,
    /// One bit for each of the last 20 attempts, set where it failed.
    latest: u32,
    second: Window,
}

impl Outage {
    fn record(&mut self, failed: bool, now: Timestamp) {
        self.began = self.began.min(now);
        self.seen = self.seen.saturating_add(1);
        self.latest = (self.latest << 1 | u32::from(failed)) & ((1 << OUTAGE_ATTEMPTS) - 1);
        self.second
            .add(Counts::one(failed, false), OUTAGE_SPAN, now);
    }

    /// The failed share of the last second or the last 20 attempts, whichever is more.
    fn share(&self) -> f64 {
        let second = self.second.sum();
        let failed = if second.total >= OUTAGE_ATTEMPTS {
            second.failed
        } else {
            self.latest.count_ones()
        };
        second.share(failed, OUTAGE_ATTEMPTS)
    }
}

/// The rules that compare a share of the window with a threshold.
///
/// Neither baseline learns an incident: attempts join the failure baseline only
/// when they leave the window without having opened the breaker, and slow
/// attempts never join the median.
#[derive(Debug)]
struct Shares {
    recent: Window,
    usual_failures: Window,
    usual_latency: Estimate,
}

impl Shares {
    fn new() -> Box<Self> {
        Box::new(Self {
            recent: Window::new(),
            usual_failures: Window::new(),
            usual_latency: Estimate::new(),
        })
    }

    fn record(&mut self, breaker: &Breaker, sample: Sample, now: Timestamp) -> bool {
        let slow = self.is_slow(breaker, sample, now);
        if breaker.slow_above.is_some() && !slow && !sample.failed {
            self.usual_latency.record(sample.duration, BASELINE, now);
        }
        let span = breaker.or_defaults().window;
        let expired = self.recent.add(Counts::one(sample.failed, slow), span, now);
        self.usual_failures.add(expired, BASELINE, now);
        self.recent.sum().total >= min_calls(breaker) && self.pressure(breaker) >= 1.0 - 1e-9
    }

    fn is_slow(&mut self, breaker: &Breaker, sample: Sample, now: Timestamp) -> bool {
        let threshold = breaker.slow_call.or_else(|| {
            let multiple = breaker.slow_above?;
            Some(scale(
                self.usual_latency.quantile(0.5, BASELINE, now)?,
                multiple,
            ))
        });
        threshold.is_some_and(|threshold| sample.duration > threshold)
    }

    fn pressure(&self, breaker: &Breaker) -> f64 {
        let recent = self.recent.sum();
        let failed = recent.share(recent.failed, min_calls(breaker));
        let slow = recent.share(recent.slow, min_calls(breaker));
        let relative = breaker.failures_above.and_then(|multiple| {
            let usual = self.usual_failures.sum();
            let rate = usual.share(usual.failed, 1).max(BASELINE_FLOOR);
            (usual.total >= BASELINE_SAMPLES).then(|| (rate * multiple).min(1.0))
        });
        let thresholds = [breaker.failure_ratio, relative].into_iter().flatten();
        thresholds
            .map(|threshold| failed / threshold)
            .fold(slow / breaker.or_defaults().slow_ratio, f64::max)
    }
}

fn min_calls(breaker: &Breaker) -> u32 {
    breaker.or_defaults().min_calls
}
