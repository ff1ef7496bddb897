//! The rules that open a closed breaker.

use std::time::Duration;

use super::Breaker;
use super::admission::Sample;
use super::window::{Counts, Window};
use crate::control::latency::{BASELINE, Estimate};
use crate::timestamp::{Timestamp, scale};

// The default rule: this many failures in a row, over at least this long.
const OUTAGE_FAILURES: u32 = 20;
const OUTAGE_SPAN: Duration = Duration::from_secs(1);
/// The default rule forgets failures that no other follows within this time.
const FAILURES_EXPIRE: Duration = Duration::from_secs(30);

/// Under the default rule, hedging stops when this share of recent attempts failed.
const MANY_FAILURES: f64 = 0.375;
// Recent attempts are those of this span, or this many if that is more.
const RECENT_SPAN: Duration = Duration::from_secs(1);
const RECENT_ATTEMPTS: u32 = 20;

const BASELINE_SAMPLES: u32 = 100;
const BASELINE_FLOOR: f64 = 0.05;

/// The evidence that a closed breaker holds.
#[derive(Debug)]
pub(super) struct Trips {
    /// For `consecutive_failures`.
    failures_in_a_row: u32,
    /// For the default rule.
    failures: Option<Box<RecentFailures>>,
    shares: Option<Box<Shares>>,
}

impl Trips {
    pub(super) const fn new() -> Self {
        Self {
            failures_in_a_row: 0,
            failures: None,
            shares: None,
        }
    }

    /// Whether no failure is remembered, so that a success changes nothing.
    pub(super) fn is_quiet(&self) -> bool {
        self.failures_in_a_row == 0 && self.failures.is_none()
    }

    pub(super) fn has_many_failures_in_a_row(&self) -> bool {
        self.failures_in_a_row >= OUTAGE_FAILURES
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
                self.failures = None;
                self.failures_in_a_row >= limit
            }
            None => self.record_by_default_rule(sample.failed, now),
        };
        let degraded = breaker.measures_shares()
            && self
                .shares
                .get_or_insert_with(Shares::new)
                .record(breaker, sample, now);
        down || degraded
    }

    fn record_by_default_rule(&mut self, failed: bool, now: Timestamp) -> bool {
        self.failures.take_if(|failures| failures.have_expired(now));
        if failed && self.failures.is_none() {
            self.failures = Some(RecentFailures::new(now));
        }
        let Some(failures) = &mut self.failures else {
            return false;
        };
        failures.record(failed, now);
        let down = failures.are_an_outage();
        self.failures.take_if(|failures| failures.share() == 0.0);
        down
    }

    pub(super) fn is_slow(&mut self, breaker: &Breaker, sample: Sample, now: Timestamp) -> bool {
        breaker.watches_latency()
            && self
                .shares
                .get_or_insert_with(Shares::new)
                .is_slow(breaker, sample, now)
    }

    /// Whether so many attempts fail, or are slow, that hedges would add to the trouble.
    /// For a rule that is written, that is halfway to its threshold.
    pub(super) fn is_strained(&self, breaker: &Breaker, now: Timestamp) -> bool {
        let failing = match (breaker.consecutive_failures, &self.failures) {
            (Some(limit), _) => self.failures_in_a_row >= limit.div_ceil(2),
            (None, Some(failures)) => {
                !failures.have_expired(now) && failures.share() >= MANY_FAILURES
            }
            (None, None) => false,
        };
        // A reload may have removed the rules that measured them.
        let shares = self.shares.as_ref().filter(|_| breaker.measures_shares());
        failing || shares.is_some_and(|shares| shares.pressure(breaker) >= 0.5)
    }

    /// Forgets the incident, and keeps what was learned to be normal.
    pub(super) fn forget_incident(&mut self) {
        (self.failures_in_a_row, self.failures) = (0, None);
        if let Some(shares) = &mut self.shares {
            shares.recent = Window::new();
        }
    }
}

/// What the default rule has seen since a failure.
#[derive(Debug)]
struct RecentFailures {
    /// The failures since the last answer, and when the first of them came.
    in_a_row: u32,
    first: Timestamp,
    last: Timestamp,
    /// One bit for each of the last 20 attempts, set where it failed.
    latest: u32,
    second: Window,
}

impl RecentFailures {
    fn new(now: Timestamp) -> Box<Self> {
        Box::new(Self {
            in_a_row: 0,
            first: now,
            last: now,
            latest: 0,
            second: Window::new(),
        })
    }

    fn record(&mut self, failed: bool, now: Timestamp) {
        if failed {
            if self.in_a_row == 0 {
                self.first = now;
            }
            (self.in_a_row, self.last) = (self.in_a_row.saturating_add(1), now);
        } else {
            self.in_a_row = 0;
        }
        self.latest = (self.latest << 1 | u32::from(failed)) & ((1 << RECENT_ATTEMPTS) - 1);
        self.second
            .add(Counts::one(failed, false), RECENT_SPAN, now);
    }

    fn have_expired(&self, now: Timestamp) -> bool {
        now.since(self.last) >= FAILURES_EXPIRE || self.last.is_from_other_clock(now)
    }

    fn are_an_outage(&self) -> bool {
        self.in_a_row >= OUTAGE_FAILURES && self.last.since(self.first) >= OUTAGE_SPAN
    }

    /// The failed share of recent attempts.
    fn share(&self) -> f64 {
        let second = self.second.sum();
        let failed = if second.total >= RECENT_ATTEMPTS {
            second.failed
        } else {
            self.latest.count_ones()
        };
        second.share(failed, RECENT_ATTEMPTS)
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
        let is_usual = breaker.slow_above.is_some() && !slow && !sample.failed;
        if let Some(duration) = sample.duration.filter(|_| is_usual) {
            self.usual_latency.record(duration, BASELINE, now);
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
        threshold.is_some_and(|threshold| sample.duration > Some(threshold))
    }

    /// How near the nearest rule is to opening the breaker: 1 is there.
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
