//! A value for each key, in bounded memory.
//!
//! Only a hash of the key is kept, under a secret that differs for each process.
//! So a key may be long or confidential, and nobody can aim at a collision. The
//! cache crates evict by recency alone, which would let a flood of new keys
//! close an open breaker.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, RwLock};

use crate::sync::unpoisoned;
use crate::timestamp::Timestamp;

/// The most entries that an eviction looks at, so that its time does not grow with
/// the table. The next one goes on from there.
const SCAN_LIMIT: usize = 64;

pub(crate) fn hash<K: Hash + ?Sized>(key: &K) -> u64 {
    static SECRET: OnceLock<RandomState> = OnceLock::new();
    static SALT: OnceLock<[u64; 2]> = OnceLock::new();
    let secret = SECRET.get_or_init(RandomState::new);
    if !crate::time::IS_WEB {
        return secret.hash_one(key);
    }
    // There a `RandomState` is the same in every instance, and JavaScript seeds `fastrand`.
    secret.hash_one((
        SALT.get_or_init(|| [fastrand::u64(..), fastrand::u64(..)]),
        key,
    ))
}

/// What would be lost by forgetting a value.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Worth {
    Nothing,
    Little,
    /// It is never evicted.
    Keeping,
}

pub(crate) trait Evict {
    fn worth(&self, now: Timestamp) -> Worth;

    /// How many references to it are held by other tables, and not by calls.
    fn borrowers(&self) -> usize {
        0
    }

    /// It has left its table.
    fn evicted(&self) {}

    /// Whether it must be made anew.
    fn is_stale(&self) -> bool {
        false
    }
}

pub(crate) struct Keyed<V>(RwLock<Table<V>>);

struct Table<V> {
    entries: BTreeMap<u64, Entry<V>>,
    /// Where the next eviction starts to look.
    cursor: u64,
}

struct Entry<V> {
    value: Arc<V>,
    /// Whether it was used again since an eviction last looked at it.
    used: AtomicBool,
}

impl<V: Evict> Keyed<V> {
    pub(crate) const fn new() -> Self {
        Self(RwLock::new(Table {
            entries: BTreeMap::new(),
            cursor: 0,
        }))
    }

    pub(crate) fn get(&self, key: u64) -> Option<Arc<V>> {
        unpoisoned(self.0.read()).get(key)
    }

    /// The value for `key`, made if it is new. `None` if the table holds `room`
    /// values and each that it looks at is in use or worth keeping,
    /// or if `make` gives none.
    pub(crate) fn get_or_insert(
        &self,
        key: u64,
        room: u32,
        now: impl Fn() -> Timestamp,
        make: impl FnOnce() -> Option<V>,
    ) -> Option<Arc<V>> {
        if let Some(value) = self.get(key) {
            return Some(value);
        }
        let mut table = unpoisoned(self.0.write());
        if let Some(value) = table.get(key) {
            return Some(value);
        }
        table.evict(key);
        while table.entries.len() >= room as usize {
            let victim = table.victim(now())?;
            table.evict(victim);
        }
        let value = Arc::new(make()?);
        table.entries.insert(
            key,
            Entry {
                value: value.clone(),
                used: AtomicBool::new(false),
            },
        );
        Some(value)
    }

    pub(crate) fn values(&self) -> Vec<Arc<V>> {
        let table = unpoisoned(self.0.read());
        table
            .entries
            .values()
            .map(|entry| entry.value.clone())
            .collect()
    }

    pub(crate) fn len(&self) -> usize {
        unpoisoned(self.0.read()).entries.len()
    }
}

impl<V: Evict> Table<V> {
    fn get(&self, key: u64) -> Option<Arc<V>> {
        let entry = self
            .entries
            .get(&key)
            .filter(|entry| !entry.value.is_stale())?;
        if !entry.used.load(Ordering::Relaxed) {
            entry.used.store(true, Ordering::Relaxed);
        }
        Some(entry.value.clone())
    }

    fn evict(&mut self, key: u64) {
        if let Some(entry) = self.entries.remove(&key) {
            entry.value.evicted();
        }
    }

    /// The idle entry that is worth least; of equals, one not used of late.
    fn victim(&mut self, now: Timestamp) -> Option<u64> {
        let mut best: Option<((Worth, bool), u64)> = None;
        let round = self
            .entries
            .range(self.cursor..)
            .chain(self.entries.range(..self.cursor));
        for (&key, entry) in round.take(SCAN_LIMIT) {
            self.cursor = key.wrapping_add(1);
            // In this order: a call that is just ending may yet make it worth keeping.
            let idle = Arc::strong_count(&entry.value) <= 1 + entry.value.borrowers();
            let cost = (
                entry.value.worth(now),
                entry.used.swap(false, Ordering::Relaxed),
            );
            if idle && cost.0 < Worth::Keeping && best.is_none_or(|(least, _)| cost < least) {
                best = Some((cost, key));
            }
            if best.is_some_and(|(least, _)| least == (Worth::Nothing, false)) {
                break;
            }
        }
        best.map(|(_, key)| key)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    /// It counts how often an eviction looks at it.
    struct Counted<'a>(Worth, &'a Cell<usize>);

    impl Evict for Counted<'_> {
        fn worth(&self, _: Timestamp) -> Worth {
            self.1.set(self.1.get() + 1);
            self.0
        }
    }

    #[test]
    fn a_search_for_room_is_bounded_and_the_next_goes_on_from_there() {
        let (table, looks) = (Keyed::new(), Cell::new(0));
        let insert = |key, worth| {
            let make = || Some(Counted(worth, &looks));
            (table.get_or_insert(key, 1000, || Timestamp(0), make)).is_some()
        };
        for key in 0..1000 {
            insert(
                key,
                if key == 130 {
                    Worth::Nothing
                } else {
                    Worth::Keeping
                },
            );
        }
        let searches = [(); 3].map(|()| (insert(1000, Worth::Nothing), looks.take()));
        assert_eq!(searches, [(false, 64), (false, 64), (true, 3)]);
    }
}
