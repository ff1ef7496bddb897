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
    /// The point that the latest progress reached.
    point: Point,
    /// The part of `work` that tasks of earlier attempts did, and the point that put the last
    /// of it behind. A task that `by` spawned before then may be about to do the same.
    of_others: (Footprint, Point),
}

/// How many times a call has made progress.
#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
pub(super) struct Point(u64);

impl Point {
    /// Where the attempt itself always is, unlike a task that it has spawned.
    pub(super) const LATEST: Self = Self(u64::MAX);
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

    pub(super) fn point(&self) -> Point {
        (lock(&self.0).saved.as_ref()).map_or(Point(0), |saved| saved.point)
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

    /// An attempt is not heard if it has been replaced, or has lost to another's progress or write.
    pub(super) fn add_progress(&self, attempt: u32, progress: Progress) {
        let attempts = &mut *lock(&self.0);
        let mut copies = (attempts.by_id.range(attempts.round..)).filter(|(id, _)| **id != attempt);
        let writes = |held: &Footprint| held.excludes(Activity::Writing, false);
        let own = attempts.by_id.get(&attempt).is_some_and(writes);
        let is_outrun = !own && copies.any(|(_, held)| writes(held));
        if attempt < attempts.round || attempts.has_lost(attempt) || is_outrun {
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
    pub(super) fn has_rival(&self, attempt: u32, point: Point) -> bool {
        let attempts = lock(&self.0);
        attempts
            .rivals(attempt, point)
            .any(|rival| rival.excludes_any(attempts.retry_nested))
    }

    /// Begins `activity` in `attempt`, unless another attempt excludes it.
    pub(super) fn claim(&self, attempt: u32, point: Point, activity: Activity) -> bool {
        let mut attempts = lock(&self.0);
        let excludes = |rival: Footprint| rival.excludes(activity, attempts.retry_nested);
        let free = !attempts.rivals(attempt, point).any(excludes);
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
        let before = self.saved.take();
        let point = Point(before.as_ref().map_or(0, |saved| saved.point.0) + 1);
        let mut work = before.as_ref().map_or(Footprint::NONE, |saved| saved.work);
        let same_attempt = before.filter(|saved| saved.by == attempt);
        let mut of_others = same_attempt
            .map(|saved| saved.of_others)
            .unwrap_or_default();
        for (id, held) in &mut self.by_id {
            if *id == attempt || *id < self.round {
                let ended = Footprint::of(held.effect, held.retries);
                work = work.merge(ended);
                if *id != attempt && ended.excludes_any(self.retry_nested) {
                    of_others = (of_others.0.merge(ended), point);
                }
                (held.effect, held.retries) = (Effect::None, Retries::Left);
            }
        }
        self.saved = Some(Saved {
            work,
            by: attempt,
            round: self.round,
            retry: u32::MAX,
            point,
            of_others,
        });
    }

    /// Whether `attempt` raced the one that made the latest progress.
    fn has_lost(&self, attempt: u32) -> bool {
        let beat = |it: &Saved| it.by != attempt && (it.round..it.retry).contains(&attempt);
        self.saved.as_ref().is_some_and(beat)
    }

    /// What holds back the code of `attempt` that branched off at `point`.
    fn rivals(&self, attempt: u32, point: Point) -> impl Iterator<Item = Footprint> {
        let saved = self.saved.as_ref().and_then(|saved| match saved.of_others {
            (work, since) if attempt == saved.by => (point < since).then_some(work),
            // The winner does the same work, and a write from here would bar all of its own.
            _ if self.has_lost(attempt) => {
                Some(saved.work.merge(Footprint::of(Effect::Once, Retries::Left)))
            }
            _ => (attempt < saved.retry).then_some(saved.work),
        });
        let rivals = (self.by_id.iter()).filter(move |(id, _)| **id != attempt);
        (rivals.map(|(_, footprint)| *footprint)).chain(saved)
    }
}
