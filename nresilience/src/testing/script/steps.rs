//! The list that every script goes through, one step for each play.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::sync::lock;
use crate::time;
use crate::timestamp::Timestamp;

/// Makes a value each time that it is played, since an error is seldom `Clone`.
pub(super) type Make<T> = Arc<dyn Fn() -> T + Send + Sync>;

/// The last step repeats for ever. Clones share their place in the list.
#[derive(Clone)]
pub(super) struct Steps<S> {
    list: Vec<Step<S>>,
    starts: Arc<Mutex<Vec<Timestamp>>>,
}

#[derive(Clone)]
pub(super) struct Step<S> {
    /// `None` hangs.
    pub(super) outcome: Option<S>,
    pub(super) takes: Duration,
    pub(super) times: usize,
}

impl<S> Steps<S> {
    pub(super) fn new() -> Self {
        Self {
            list: Vec::new(),
            starts: Arc::default(),
        }
    }

    pub(super) fn push(&mut self, outcome: Option<S>) {
        self.list.push(Step {
            outcome,
            takes: Duration::ZERO,
            times: 1,
        });
    }

    /// The step that `method` is to change.
    #[track_caller]
    pub(super) fn last(&mut self, method: &str) -> &mut Step<S> {
        match self.list.last_mut() {
            Some(last) => last,
            None => panic!("`{method}` changes the step before it: add a step first"),
        }
    }

    /// Counts a play, and gives its step. `methods` are those that add one.
    pub(super) fn next(&self, methods: &str) -> &Step<S> {
        let played = {
            let mut starts = lock(&self.starts);
            starts.push(time::now());
            starts.len()
        };
        let mut covered = 0_usize;
        let next = self.list.iter().find(|step| {
            covered = covered.saturating_add(step.times);
            covered >= played
        });
        next.or_else(|| self.list.iter().rfind(|step| step.times > 0))
            .unwrap_or_else(|| panic!("the script has no step: add one with {methods}"))
    }

    pub(super) fn calls(&self) -> usize {
        lock(&self.starts).len()
    }

    pub(super) fn starts(&self) -> Vec<Duration> {
        let starts = lock(&self.starts);
        starts.iter().map(|start| start.since(starts[0])).collect()
    }

    pub(super) fn debug(&self, name: &str, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct(name)
            .field("steps", &self.list.len())
            .field("calls", &self.calls())
            .finish()
    }
}

impl<S> Step<S> {
    /// Takes the step's time, and gives its outcome.
    pub(super) async fn play(&self) -> &S {
        if !self.takes.is_zero() {
            tokio::time::sleep(self.takes).await;
        }
        match &self.outcome {
            Some(outcome) => outcome,
            None => std::future::pending().await,
        }
    }
}
