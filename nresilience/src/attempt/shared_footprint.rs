//! The footprints and the progress of a call whose attempts overlap, as hedges or
//! through other tasks.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use crate::machine::{Activity, Effect, Footprint, Progress, Retries, RunningAttempt};
use crate::sync::lock;

#[derive(Debug)]
pub(crate) struct SharedFootprint(Mutex<Attempts>);

#[derive(Debug)]
struct Attempts {
    by_id: BTreeMap<u32, Footprint>,
    progress: BTreeMap<u32, Progress>,
    retry_nested: bool,
    /// The id of the first attempt of the round.
    round: u32,
    saved: Option<Saved>,
}

/// The work that progress has put behind the call. It holds back no later retry, but a copy
/// or a task that started from an earlier point would still do it again.
#[derive(Debug)]
struct Saved {
    work: Footprint,
    /// The attempt that made the latest progress, and the first of its round.
    by: u32,
    round: u32,
    /// The first retry since.
    retry: u32,
}

impl SharedFootprint {
    /// Takes over the footprint of the only attempt in flight.
    pub(crate) fn starting_with(attempt: &RunningAttempt) -> Arc<Self> {
        let by_id = BTreeMap::from([(attempt.id, attempt.inner)]);
        Arc::new(Self(Mutex::new(Attempts {
            by_id,
            progress: BTreeMap::new(),
            retry_nested: false,
            round: attempt.id,
            saved: None,
        })))
    }

    pub(crate) fn of(&self, attempt: u32) -> Footprint {
        (lock(&self.0).by_id.get(&attempt).copied()).unwrap_or_default()
    }

    pub(crate) fn of_all(&self) -> Footprint {
        (lock(&self.0).by_id.values().copied()).fold(Footprint::NONE, Footprint::merge)
    }

    /// What `attempt` has said since this was last asked. How long it is moving for is said
    /// again each time, since the deadline that it is under may have moved too.
    pub(crate) fn take_progress(&self, attempt: u32) -> Option<Progress> {
        let mut attempts = lock(&self.0);
        let told = attempts.progress.remove(&attempt)?;
        if let moving @ Some(_) = told.moving.max(told.saved) {
            let rest = Progress::default();
            (attempts.progress).insert(attempt, Progress { moving, ..rest });
        }
        Some(told)
    }

    /// An attempt that has been replaced, or has lost to another's progress, is not heard.
    pub(super) fn add_progress(&self, attempt: u32, progress: Progress) {
        let attempts = &mut *lock(&self.0);
        let has_lost = |saved: &Saved| saved.round == attempts.round && saved.by != attempt;
        if attempt < attempts.round || attempts.saved.as_ref().is_some_and(has_lost) {
            return;
        }
        let told = attempts.progress.entry(attempt).or_default();
        *told = told.merge(progress);
        if progress.saved.is_some() {
            attempts.save(attempt);
        }
    }

    /// The call is about to retry, as attempt `next`. Only what can still hold that back is
    /// kept. A call that `waits` lets the calls inside each attempt retry afresh.
    pub(crate) fn begin_round(&self, next: u32, retry_nested: bool, waits: bool) {
        let mut attempts = lock(&self.0);
        (attempts.round, attempts.retry_nested) = (next, retry_nested);
        attempts.progress.clear();
        if let Some(saved) = &mut attempts.saved {
            saved.retry = saved.retry.min(next);
        }
        attempts.by_id.retain(|_, held| {
            if waits {
                held.retries = Retries::Left;
            }
            held.is_active() || held.excludes_any(retry_nested)
        });
    }

    /// Whether another attempt has done what holds `attempt` back.
    pub(super) fn has_rival(&self, attempt: u32) -> bool {
        let attempts = lock(&self.0);
        attempts
            .rivals(attempt)
            .any(|rival| rival.excludes_any(attempts.retry_nested))
    }

    /// Begins `activity` in `attempt`, unless another attempt excludes it.
    pub(super) fn claim(&self, attempt: u32, activity: Activity) -> bool {
        let mut attempts = lock(&self.0);
        let excludes = |rival: Footprint| rival.excludes(activity, attempts.retry_nested);
        let free = !attempts.rivals(attempt).any(excludes);
        if free {
            attempts.by_id.entry(attempt).or_default().begin(activity);
        }
        free
    }

    pub(super) fn change(&self, attempt: u32, change: impl FnOnce(&mut Footprint)) {
        change(lock(&self.0).by_id.entry(attempt).or_default());
    }
}

impl Attempts {
    /// Puts the work that `attempt` and the earlier rounds have ended behind the call.
    fn save(&mut self, attempt: u32) {
        let mut work = self
            .saved
            .take()
            .map_or(Footprint::NONE, |saved| saved.work);
        for (id, held) in &mut self.by_id {
            if *id == attempt || *id < self.round {
                work.effect = work.effect.max(held.effect);
                (held.effect, held.retries) = (Effect::None, Retries::Left);
            }
        }
        self.saved = Some(Saved {
            work,
            by: attempt,
            round: self.round,
            retry: u32::MAX,
        });
    }

    fn rivals(&self, attempt: u32) -> impl Iterator<Item = Footprint> {
        let saved =
            (self.saved.iter()).filter(move |saved| attempt != saved.by && attempt < saved.retry);
        let rivals = (self.by_id.iter()).filter(move |(id, _)| **id != attempt);
        (rivals.map(|(_, footprint)| *footprint)).chain(saved.map(|saved| saved.work))
    }
}
