//! The footprints and the progress of a call whose attempts overlap, as hedges or
//! through other tasks.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use crate::machine::{Activity, Footprint, RunningAttempt};
use crate::sync::lock;
use crate::timestamp::Timestamp;

#[derive(Debug)]
pub(crate) struct SharedFootprint(Mutex<Attempts>);

#[derive(Debug)]
struct Attempts {
    by_number: BTreeMap<u32, Footprint>,
    progress: BTreeMap<u32, Timestamp>,
    retry_nested: bool,
}

impl SharedFootprint {
    /// Takes over the footprint of the only attempt in flight.
    pub(crate) fn starting_with(attempt: &RunningAttempt) -> Arc<Self> {
        let by_number = BTreeMap::from([(attempt.number, attempt.inner)]);
        Arc::new(Self(Mutex::new(Attempts {
            by_number,
            progress: BTreeMap::new(),
            retry_nested: false,
        })))
    }

    pub(crate) fn of(&self, attempt: u32) -> Footprint {
        (lock(&self.0).by_number.get(&attempt).copied()).unwrap_or_default()
    }

    pub(crate) fn of_all(&self) -> Footprint {
        (lock(&self.0).by_number.values().copied()).fold(Footprint::NONE, Footprint::merge)
    }

    /// The latest time until which `attempt` is known to be getting on with its work.
    pub(crate) fn progress_of(&self, attempt: u32) -> Option<Timestamp> {
        lock(&self.0).progress.get(&attempt).copied()
    }

    #[cfg(any(feature = "reqwest", feature = "tower"))]
    pub(super) fn add_progress(&self, attempt: u32, until: Timestamp) {
        let mut attempts = lock(&self.0);
        let latest = attempts.progress.entry(attempt).or_insert(until);
        *latest = until.max(*latest);
    }

    /// The call is about to retry. Only what can still hold that back is kept.
    pub(crate) fn forget_settled(&self, retry_nested: bool) {
        let mut attempts = lock(&self.0);
        attempts.retry_nested = retry_nested;
        attempts.progress.clear();
        (attempts.by_number).retain(|_, held| held.is_active() || held.excludes_any(retry_nested));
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
            attempts
                .by_number
                .entry(attempt)
                .or_default()
                .begin(activity);
        }
        free
    }

    pub(super) fn change(&self, attempt: u32, change: impl FnOnce(&mut Footprint)) {
        change(lock(&self.0).by_number.entry(attempt).or_default());
    }
}

impl Attempts {
    fn rivals(&self, attempt: u32) -> impl Iterator<Item = Footprint> {
        let rivals = (self.by_number.iter()).filter(move |(number, _)| **number != attempt);
        rivals.map(|(_, footprint)| *footprint)
    }
}
