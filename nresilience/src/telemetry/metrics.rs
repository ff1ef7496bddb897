//! Events as counters and histograms of the `metrics` facade.
//!
//! Keys are kept, and handles are not: a handle belongs to one recorder, and goes
//! dead when an exporter drops a series that has been idle.

use std::sync::Arc;
use std::time::Duration;

use metrics::{Key, Label, Recorder, SharedString, Unit, with_recorder};

use super::gauges::{self, METADATA, Refreshed};
use crate::{BreakerState, Event, EventKind, Policy, StopReason, Verdict};

const CALLS: &str = "nresilience_calls_total";
const ATTEMPTS: &str = "nresilience_attempts_total";
const RETRIES: &str = "nresilience_retries_total";
const REJECTIONS: &str = "nresilience_rejections_total";
const WAITS: &str = "nresilience_waits_total";
const HEDGES: &str = "nresilience_hedges_total";
const TRANSITIONS: &str = "nresilience_breaker_transitions_total";
const FALLBACKS: &str = "nresilience_limiter_fallbacks_total";
const CALL_DURATION: &str = "nresilience_call_duration_seconds";
const ATTEMPT_DURATION: &str = "nresilience_attempt_duration_seconds";

/// With more keys than this, a breaker that moves waits for the next refresh.
const FEW_KEYS: usize = 64;

/// Whether a recorder is installed.
///
/// The facade does not say, but without one it lends a static of no size. An
/// installed recorder of no size is boxed, which puts it at its alignment.
#[inline]
pub(crate) fn is_recorded() -> bool {
    with_recorder(|recorder| {
        size_of_val(recorder) > 0 || std::ptr::from_ref(recorder).addr() == align_of_val(recorder)
    })
}

/// The keys of a policy that a successful call needs, so that it builds none.
struct Series {
    policy: SharedString,
    succeeded: Key,
    ok: Key,
    call_duration: Key,
    attempt_duration: Key,
    refreshed: Refreshed,
}

impl Series {
    fn new(policy: &Policy) -> Self {
        let policy = SharedString::from_shared(Arc::from(policy.name()));
        let key = |name, labels: &[_]| key(name, &policy, None, labels).to_retained();
        Self {
            succeeded: key(CALLS, &[("outcome", StopReason::Succeeded.as_str())]),
            ok: key(ATTEMPTS, &verdict_labels(Verdict::OK)),
            call_duration: key(CALL_DURATION, &[]),
            attempt_duration: key(ATTEMPT_DURATION, &[]),
            refreshed: Refreshed::never(),
            policy,
        }
    }
}

type Labels<'a> = &'a [(&'static str, &'static str)];

fn key(name: &'static str, policy: &SharedString, host: Option<&str>, labels: Labels<'_>) -> Key {
    let mut all = vec![Label::new("policy", policy.clone())];
    all.extend(host.map(|host| Label::new("host", host.to_owned())));
    all.extend((labels.iter()).map(|&(name, value)| Label::from_static_parts(name, value)));
    Key::from_parts(name, all)
}

fn verdict_labels(verdict: Verdict) -> [(&'static str, &'static str); 2] {
    let origin = match verdict.is_self_imposed() {
        true => "local",
        false => "dependency",
    };
    [("verdict", verdict.kind().as_str()), ("origin", origin)]
}

/// Writes the series of one event.
struct Writer<'a> {
    recorder: &'a dyn Recorder,
    series: &'a Series,
    host: Option<&'a str>,
}

impl Writer<'_> {
    fn count(&self, name: &'static str, labels: Labels<'_>) {
        self.increment(&key(name, &self.series.policy, self.host, labels));
    }

    fn increment(&self, key: &Key) {
        self.recorder.register_counter(key, &METADATA).increment(1);
    }

    fn time(&self, name: &'static str, kept: &Key, duration: Duration) {
        let of_host = (self.host).map(|host| key(name, &self.series.policy, Some(host), &[]));
        let key = of_host.as_ref().unwrap_or(kept);
        (self.recorder.register_histogram(key, &METADATA)).record(duration.as_secs_f64());
    }

    fn attempt(&self, verdict: Verdict, duration: Duration) {
        match self.host {
            None if verdict.is_ok() => self.increment(&self.series.ok),
            _ => self.count(ATTEMPTS, &verdict_labels(verdict)),
        }
        // A refusal takes no time, and would make the dependency look fast.
        if !verdict.is_self_imposed() {
            self.time(ATTEMPT_DURATION, &self.series.attempt_duration, duration);
        }
    }

    fn call(&self, reason: Option<StopReason>, duration: Duration) {
        let outcome = reason.map_or("dropped", StopReason::as_str);
        match (self.host, reason) {
            (None, Some(StopReason::Succeeded)) => self.increment(&self.series.succeeded),
            _ => self.count(CALLS, &[("outcome", outcome)]),
        }
        self.time(CALL_DURATION, &self.series.call_duration, duration);
    }

    fn transition(&self, policy: &Policy, state: BreakerState) {
        self.count(TRANSITIONS, &[("state", state.as_str())]);
        if policy.key_count() <= FEW_KEYS {
            gauges::of_policy(self.recorder, policy);
        }
    }

    fn event(&self, policy: &Policy, event: &Event<'_>) {
        match event.kind() {
            EventKind::Attempt {
                verdict, duration, ..
            } => self.attempt(verdict, duration),
            EventKind::Retrying { .. } => self.count(RETRIES, &[]),
            EventKind::Rejected { reason, .. } => {
                self.count(REJECTIONS, &[("reason", reason.as_str())]);
            }
            EventKind::Waiting { reason } => self.count(WAITS, &[("reason", reason.as_str())]),
            EventKind::BreakerOpened {
                duration: Duration::MAX,
            } => self.transition(policy, BreakerState::Isolated),
            EventKind::BreakerOpened { .. } => self.transition(policy, BreakerState::Open),
            EventKind::BreakerHalfOpened {} => self.transition(policy, BreakerState::HalfOpen),
            EventKind::BreakerRecovering { .. } => {
                self.transition(policy, BreakerState::Recovering);
            }
            EventKind::BreakerClosed {} => self.transition(policy, BreakerState::Closed),
            EventKind::HedgeStarted { .. } => self.count(HEDGES, &[("outcome", "started")]),
            EventKind::HedgeWon { .. } => self.count(HEDGES, &[("outcome", "won")]),
            EventKind::HedgeSuppressed { gate } => self.count(
                HEDGES,
                &[("outcome", "suppressed"), ("gate", gate.as_str())],
            ),
            EventKind::HedgeDiscarded { .. } => {
                self.count(ATTEMPTS, &[("verdict", "discarded"), ("origin", "local")]);
            }
            EventKind::LimiterFellBack {} => {
                let limiter = Label::new("limiter", event.limiter().unwrap_or_default().to_owned());
                self.increment(
                    &key(FALLBACKS, &self.series.policy, self.host, &[])
                        .with_extra_labels(vec![limiter]),
                );
            }
            EventKind::LimiterRejoined { .. } | EventKind::NestedRetry { .. } => {}
            EventKind::Finished {
                reason, duration, ..
            } => {
                self.call(Some(reason), duration);
                gauges::after_call(self.recorder, policy, &self.series.refreshed);
            }
            EventKind::Dropped { duration, .. } => self.call(None, duration),
        }
    }
}

pub(super) fn record(policy: &Policy, event: &Event<'_>) {
    with_recorder(|recorder| {
        let mut is_first = false;
        let series = policy.shared().series.get_or_init(|| {
            is_first = true;
            Series::new(policy)
        });
        // Not in the initialiser, where a recorder that made a call would deadlock.
        if is_first {
            describe(recorder);
        }
        let writer = Writer {
            recorder,
            series,
            host: event.host().filter(|_| policy.host_labels),
        };
        writer.event(policy, event);
    });
}

fn describe(recorder: &dyn Recorder) {
    for (name, help) in [
        (CALLS, "Calls that ended, by why no attempt followed."),
        (ATTEMPTS, "Attempts that ended, by verdict and who gave it."),
        (RETRIES, "Retries that were decided."),
        (REJECTIONS, "Calls turned away by this process, by reason."),
        (HEDGES, "Hedges that started, won or were suppressed."),
        (TRANSITIONS, "Moves of a breaker, by the state it entered."),
        (FALLBACKS, "Times that a fleet's limiter lost its store."),
    ] {
        recorder.describe_counter(name.into(), None, help.into());
    }
    for (name, help) in [
        (CALL_DURATION, "The time of a call, delays included."),
        (ATTEMPT_DURATION, "The time of an attempt."),
    ] {
        recorder.describe_histogram(name.into(), Some(Unit::Seconds), help.into());
    }
    gauges::describe(recorder);
}
