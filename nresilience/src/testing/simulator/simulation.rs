//! What came of one run.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Range;
use std::time::Duration;

use super::timeline::{Latencies, Timeline};
use crate::{Criticality, StopReason};

// What counts as recovered.
const LASTING: Duration = Duration::from_secs(30);
const SLOW_MULTIPLE: u32 = 2;
const JUDGED_CALLS: u64 = 100;
const TOLERATED_SHARE: f64 = 0.05;
const TOLERATED_DEVIATIONS: f64 = 4.0;

/// How calls fared in one run: those of a [`Scenario`](super::Scenario), or of one entry or
/// edge of a [`Graph`](super::Graph). It prints as a table.
///
/// A call belongs to the second in which it began, and is followed to its end.
/// One that has not ended five minutes after the scenario counts as failed.
#[derive(Clone, PartialEq)]
pub struct Simulation {
    label: String,
    pub(super) timeline: Timeline,
    /// From the start of the first incident or surge to the end of the last.
    pub(super) disturbed: Option<Range<Duration>>,
    usual_error_rate: f64,
    pub(super) steps: Vec<Step>,
    attempts: u64,
    reasons: Vec<(StopReason, u64)>,
    openings: u64,
    /// When the breaker of any process was not closed.
    pub(super) breaks: Vec<Range<Duration>>,
}

/// The calls that began, and the attempts that were sent, in one step.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Step {
    levels: BTreeMap<Criticality, Tally>,
    pub(super) attempts: u64,
    succeeded: Latencies,
    failed: Latencies,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Tally {
    calls: u64,
    succeeded: u64,
}

impl Simulation {
    /// The label of its [`Client`](super::Client). In a graph, the name of its entry or edge.
    pub fn label(&self) -> &str {
        &self.label
    }

    /// How many calls were made.
    pub fn calls(&self) -> u64 {
        self.steps.iter().map(Step::calls).sum()
    }

    /// How many calls ended for `reason`.
    pub fn stopped(&self, reason: StopReason) -> u64 {
        let count = self.reasons.iter().find(|(held, _)| *held == reason);
        count.map_or(0, |(_, count)| *count)
    }

    /// The share of calls that succeeded: 1 if there were none.
    pub fn availability(&self) -> f64 {
        availability(&self.steps, None).unwrap_or(1.0)
    }

    /// The share of the calls at `level` that succeeded, if there were any.
    pub fn availability_of(&self, level: Criticality) -> Option<f64> {
        availability(&self.steps, Some(level))
    }

    /// The share of the calls that began in `span` that succeeded, if there were any.
    ///
    /// The span is widened to whole steps of the timeline, which are a second
    /// long in a scenario of up to an hour.
    pub fn availability_during(&self, span: Range<Duration>) -> Option<f64> {
        availability(
            self.steps
                .get(self.timeline.floor(span.start)..self.timeline.ceil(span.end))?,
            None,
        )
    }

    /// The attempts that reached the dependency, for each call: 1 is exactly
    /// what was offered. 0 if there were no calls.
    pub fn load(&self) -> f64 {
        self.attempts as f64 / self.calls().max(1) as f64
    }

    /// The attempts a second that reached the dependency, in its busiest step.
    pub fn peak_rate(&self) -> f64 {
        let rate = |index: usize| {
            self.steps[index].attempts as f64 / self.timeline.seconds_in(index..index + 1)
        };
        (0..self.steps.len()).map(rate).fold(0.0, f64::max)
    }

    /// The time within which this share of calls ended, failures included, to
    /// the millisecond. `None` if there were no calls, or `quantile` is not from 0 to 1.
    pub fn latency(&self, quantile: f64) -> Option<Duration> {
        latency(&self.steps, quantile)
    }

    /// How many times the breaker opened, or opened again after a probe, in all processes.
    pub fn breaker_openings(&self) -> u64 {
        self.openings
    }

    /// The time from the end of the last incident or surge until calls fare as
    /// they did before the first, and go on so for 30 s or to the end. `None` if
    /// they never do; zero if the scenario has neither.
    ///
    /// A call fares badly if it fails, or takes over twice the earlier p99. Each
    /// step is judged, with as many after it as make 100 calls: the share that
    /// fares badly may be 5 points above the earlier share, plus what chance explains.
    pub fn time_to_recover(&self) -> Option<Duration> {
        let Some(disturbed) = &self.disturbed else {
            return Some(Duration::ZERO);
        };
        let before = &self.steps[..self.timeline.floor(disturbed.start)];
        let slow = latency(before, 0.99).map_or(Duration::MAX, |p99| p99 * SLOW_MULTIPLE);
        let count = |step: &Step| (step.calls(), step.calls() - step.succeeded_within(slow));
        let add = |sum: (u64, u64), (calls, bad)| (sum.0 + calls, sum.1 + bad);
        let usual = match before.iter().map(count).fold((0, 0), add) {
            (0, _) => self.usual_error_rate,
            (calls, bad) => bad as f64 / calls as f64,
        };
        let is_well = |(calls, bad): (u64, u64)| {
            let chance = (calls as f64 * usual * (1.0 - usual)).sqrt() * TOLERATED_DEVIATIONS;
            bad as f64 <= calls as f64 * (usual + TOLERATED_SHARE) + chance
        };

        let first = self.timeline.ceil(disturbed.end);
        let counts: Vec<_> = self.steps[first..].iter().map(count).collect();
        let window = |start: usize| {
            let mut sum = (0, 0);
            let is_full = counts[start..].iter().any(|&step| {
                sum = add(sum, step);
                sum.0 >= JUDGED_CALLS
            });
            (is_full || (start == 0 && sum.0 > 0)).then_some(sum)
        };
        let verdicts: Vec<_> = (0..counts.len()).map_while(window).map(is_well).collect();
        let lasting = LASTING.div_duration_f64(self.timeline.step).ceil() as usize;
        let stays_well = |&start: &usize| verdicts[start..].iter().take(lasting).all(|&well| well);
        Some(match (0..verdicts.len()).find(stays_well)? {
            0 => Duration::ZERO,
            start => self.timeline.step * (first + start) as u32 - disturbed.end,
        })
    }

    /// `usual_error_rate` stands in for the calls before the incident, if there are none.
    pub(super) fn new(
        label: String,
        timeline: Timeline,
        disturbed: Option<Range<Duration>>,
        usual_error_rate: f64,
    ) -> Self {
        Self {
            label,
            timeline,
            disturbed,
            usual_error_rate,
            steps: vec![Step::default(); timeline.len()],
            attempts: 0,
            reasons: Vec::new(),
            openings: 0,
            breaks: Vec::new(),
        }
    }

    /// Whether there are calls by which to judge its recovery. A batch may have ended before.
    pub(super) fn is_judged(&self) -> bool {
        let end = self
            .disturbed
            .as_ref()
            .map_or(Duration::ZERO, |span| span.end);
        let after = &self.steps[self.timeline.ceil(end)..];
        after.is_empty() || after.iter().any(|step| step.calls() > 0)
    }

    pub(super) fn labelled(self, label: String) -> Self {
        Self { label, ..self }
    }

    /// `counted` says whether its call began in time.
    pub(super) fn count_attempt(&mut self, now: Duration, counted: bool) {
        self.attempts += u64::from(counted);
        if now < self.timeline.duration {
            let index = self.timeline.floor(now);
            self.steps[index].attempts += 1;
        }
    }

    /// A call without a `reason` never ended.
    pub(super) fn count_call(
        &mut self,
        began: Duration,
        level: Criticality,
        reason: Option<StopReason>,
        latency: Duration,
    ) {
        let index = self.timeline.floor(began);
        let step = &mut self.steps[index];
        let (tally, millis) = (step.levels.entry(level).or_default(), millis(latency));
        tally.calls += 1;
        if reason == Some(StopReason::Succeeded) {
            tally.succeeded += 1;
            step.succeeded.push(millis);
        } else {
            step.failed.push(millis);
        }
        match self
            .reasons
            .iter_mut()
            .find(|(held, _)| Some(*held) == reason)
        {
            Some((_, count)) => *count += 1,
            None => self.reasons.extend(reason.map(|reason| (reason, 1))),
        }
    }

    /// `switches` are in order of time.
    pub(super) fn conclude<'a>(&mut self, switches: impl Iterator<Item = &'a Switch>) {
        for step in &mut self.steps {
            step.succeeded.conclude();
            step.failed.conclude();
        }
        let (end, mut open) = (self.timeline.duration, BTreeSet::new());
        for switch in switches.filter(|switch| switch.at < end) {
            self.openings += u64::from(switch.opened);
            let breaker = (switch.process, switch.edge);
            if switch.opened {
                self.breaks
                    .extend(open.is_empty().then_some(switch.at..end));
                open.insert(breaker);
            } else if open.remove(&breaker)
                && let Some(last) = self.breaks.last_mut().filter(|_| open.is_empty())
            {
                last.end = switch.at;
            }
        }
    }
}

/// A breaker has opened or closed.
pub(super) struct Switch {
    pub(super) at: Duration,
    pub(super) process: usize,
    /// The first of the edges that use the breaker.
    pub(super) edge: usize,
    pub(super) opened: bool,
}

impl fmt::Debug for Simulation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Simulation")
            .field("label", &self.label)
            .field("calls", &self.calls())
            .field("stopped", &self.reasons)
            .field("load", &self.load())
            .field("breaker_openings", &self.openings)
            .field("time_to_recover", &self.time_to_recover())
            .finish_non_exhaustive()
    }
}

impl Step {
    pub(super) fn calls(&self) -> u64 {
        self.succeeded.count() + self.failed.count()
    }

    fn succeeded_within(&self, time: Duration) -> u64 {
        self.succeeded.within(millis(time))
    }
}

fn millis(time: Duration) -> u32 {
    u32::try_from(time.as_millis()).unwrap_or(u32::MAX)
}

/// Of the calls at `level`, or of all.
pub(super) fn availability(steps: &[Step], level: Option<Criticality>) -> Option<f64> {
    let tallies = steps.iter().flat_map(|step| &step.levels);
    let wanted = tallies.filter(|(held, _)| level.is_none_or(|level| level == **held));
    let (calls, succeeded) = wanted.fold((0, 0), |sum, (_, tally)| {
        (sum.0 + tally.calls, sum.1 + tally.succeeded)
    });
    (calls > 0).then(|| succeeded as f64 / calls as f64)
}

/// Exact, by bisecting the time rather than merging the steps.
pub(super) fn latency(steps: &[Step], quantile: f64) -> Option<Duration> {
    let calls: u64 = steps.iter().map(Step::calls).sum();
    if calls == 0 || !(0.0..=1.0).contains(&quantile) {
        return None;
    }
    let rank = ((quantile * calls as f64 - 1e-9).ceil() as u64).clamp(1, calls);
    let (mut low, mut high) = (0, u32::MAX);
    while low < high {
        let middle = low.midpoint(high);
        let ended = |step: &Step| step.succeeded.within(middle) + step.failed.within(middle);
        match steps.iter().map(ended).sum::<u64>() >= rank {
            true => high = middle,
            false => low = middle + 1,
        }
    }
    Some(Duration::from_millis(low.into()))
}
