//! A policy's events as short lines, each with its time.

use std::sync::{Arc, Mutex};

use nresilience::{EventKind, Policy, PolicyBuilder};
use tokio::time::Instant;

/// The events of one policy.
#[derive(Clone, Debug, Default)]
pub struct Timeline(Arc<Mutex<Vec<(Instant, EventKind)>>>);

#[expect(clippy::missing_panics_doc, reason = "a panic here is a failed test")]
impl Timeline {
    /// Builds the policy, with a timeline as its listener.
    pub fn of(builder: PolicyBuilder) -> (Policy, Self) {
        let timeline = Self::default();
        let events = timeline.0.clone();
        let listener = move |event: &nresilience::Event<'_>| {
            events.lock().unwrap().push((Instant::now(), event.kind()));
        };
        (builder.build().with_listener(listener), timeline)
    }

    /// Takes the events so far, timed in milliseconds from the first of them.
    pub fn take(&self) -> Vec<String> {
        let events = std::mem::take(&mut *self.0.lock().unwrap());
        let line = |(at, kind): &(Instant, _)| {
            format!("{} {}", (*at - events[0].0).as_millis(), describe(*kind))
        };
        events.iter().map(line).collect()
    }

    /// Takes the events so far, and gives those that begin with `word`, without their times.
    pub fn take_only(&self, word: &str) -> Vec<String> {
        let events = std::mem::take(&mut *self.0.lock().unwrap());
        events
            .into_iter()
            .map(|(_, kind)| describe(kind))
            .filter(|line| line.starts_with(word))
            .collect()
    }
}

fn describe(kind: EventKind) -> String {
    match kind {
        EventKind::Attempt {
            attempt, verdict, ..
        } => format!("attempt {attempt} {verdict}"),
        EventKind::Retrying { delay, .. } => format!("retrying in {delay:?}"),
        EventKind::Rejected { reason, pause, .. } => format!("rejected {reason} pause {pause:?}"),
        EventKind::BreakerOpened { duration, .. } => format!("breaker opened {duration:?}"),
        EventKind::BreakerHalfOpened { .. } => "breaker half-opened".into(),
        EventKind::BreakerRecovering { duration, .. } => format!("breaker recovering {duration:?}"),
        EventKind::BreakerClosed { .. } => "breaker closed".into(),
        EventKind::HedgeStarted { attempt, .. } => format!("hedge started {attempt}"),
        EventKind::HedgeWon { attempt, .. } => format!("hedge won {attempt}"),
        EventKind::HedgeDiscarded { attempt, .. } => format!("hedge discarded {attempt}"),
        EventKind::HedgeSuppressed { gate, .. } => format!("hedge suppressed {gate:?}"),
        EventKind::NestedRetry { attempt, .. } => format!("nested {attempt}"),
        EventKind::Finished {
            reason,
            attempt_count,
            ..
        } => format!("finished {reason} after {attempt_count}"),
        EventKind::Dropped { attempt_count, .. } => format!("dropped after {attempt_count}"),
        other => format!("{other:?}"),
    }
}
