//! The breaker, budget and estimates of a policy, or of one of its keys.
//!
//! Each control sits behind a mutex. Two atomics mirror the healthy case, so
//! that a call to a healthy dependency reads them and seldom takes a lock.

use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU32, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use super::KeyId;
use super::keyed::{Evict, Worth};
use crate::BreakerState;
use crate::control::breaker::{Circuit, Ticket};
use crate::control::bucket::Bucket;
use crate::control::hedge::HedgeRate;
use crate::control::latency::Estimate;
use crate::control::waiters::{Control, Queues, Waiters};
use crate::sync::lock;
use crate::timestamp::Timestamp;

// The mirror of the breaker: a ticket in the low half, and these flags.
const CLOSED: u64 = 1 << 32;
const QUIET: u64 = 1 << 33;

pub(crate) struct State {
    circuit_mirror: AtomicU64,
    /// The mirror of the budget.
    deposit_interval: AtomicU32,
    circuit: Mutex<Circuit>,
    bucket: Mutex<Bucket>,
    latency: Mutex<Option<Box<Latency>>>,
    /// The calls that wait for its breaker, and for its budget.
    waiters: Mutex<Option<Box<Queues>>>,
    /// Whether it has been a target of `failover`.
    is_target: AtomicBool,
    /// Until when its server has asked `failover` to stay away.
    held_until: AtomicI64,
    /// One bit for each of the latest attempts that `failover` sent to it, set where it answered.
    answers: AtomicU32,
    /// The key as text, where it is safe to show.
    pub(crate) label: Option<Box<str>>,
    /// The key, as limiters know it.
    pub(super) key_id: OnceLock<KeyId>,
    /// The same key in the policies whose breaker and budget are shared.
    pub(super) breaker_from: Option<Borrowed>,
    pub(super) budget_from: Option<Borrowed>,
    borrowers: AtomicUsize,
    evicted: AtomicBool,
    /// Whether this is [`State::no_room`].
    pub(super) is_no_room: bool,
}

/// A hold on another policy's state for a key. It does not keep that policy from
/// evicting the key, after which the borrower's own state is made anew, unless
/// that would close its breaker.
pub(super) struct Borrowed(pub(super) Arc<State>);

impl Borrowed {
    pub(super) fn new(state: Arc<State>) -> Self {
        state.borrowers.fetch_add(1, Ordering::Relaxed);
        Self(state)
    }
}

impl Drop for Borrowed {
    fn drop(&mut self) {
        self.0.borrowers.fetch_sub(1, Ordering::Relaxed);
    }
}

/// What hedging, the ceiling and the backoff have measured. Each has its own window.
pub(crate) struct Latency {
    pub(crate) for_hedge: Estimate,
    pub(crate) for_ceiling: Estimate,
    pub(crate) for_backoff: Estimate,
    pub(crate) hedge_rate: HedgeRate,
}

impl State {
    pub(super) const fn new() -> Self {
        Self {
            circuit_mirror: AtomicU64::new(CLOSED | QUIET),
            deposit_interval: AtomicU32::new(Bucket::FULL.deposit_interval()),
            circuit: Mutex::new(Circuit::new()),
            bucket: Mutex::new(Bucket::FULL),
            latency: Mutex::new(None),
            waiters: Mutex::new(None),
            is_target: AtomicBool::new(false),
            held_until: AtomicI64::new(Timestamp::LONG_AGO.0),
            answers: AtomicU32::new(0),
            label: None,
            key_id: OnceLock::new(),
            breaker_from: None,
            budget_from: None,
            borrowers: AtomicUsize::new(0),
            evicted: AtomicBool::new(false),
            is_no_room: false,
        }
    }

    /// What a call holds in place of its key's state, when the table has no room.
    /// It only marks that, and carries the key to limiters.
    pub(super) fn no_room() -> Arc<Self> {
        Arc::new(Self {
            is_no_room: true,
            ..Self::new()
        })
    }

    /// The state for a new key, which is isolated if this one is.
    pub(super) fn child(
        &self,
        label: Option<Box<str>>,
        breaker_from: Option<Borrowed>,
        budget_from: Option<Borrowed>,
    ) -> Self {
        let child = Self {
            label,
            breaker_from,
            budget_from,
            ..Self::new()
        };
        if self.is_isolated() {
            child.circuit(Circuit::isolate);
        }
        child
    }

    pub(crate) fn circuit<R>(&self, action: impl FnOnce(&mut Circuit) -> R) -> R {
        let mut circuit = lock(&self.circuit);
        let result = action(&mut circuit);
        let closed = circuit
            .ticket_if_closed()
            .map_or(0, |ticket| CLOSED | u64::from(ticket.0));
        let quiet = if circuit.is_quiet() { QUIET } else { 0 };
        self.circuit_mirror.store(closed | quiet, Ordering::Relaxed);
        result
    }

    /// The ticket that any attempt gets, while the breaker is closed.
    #[inline]
    pub(crate) fn ticket_if_closed(&self) -> Option<Ticket> {
        let mirror = self.circuit_mirror.load(Ordering::Relaxed);
        (mirror & CLOSED != 0).then_some(Ticket(mirror as u32))
    }

    /// Whether the breaker is closed and remembers no failure.
    #[inline]
    pub(crate) fn breaker_is_quiet(&self) -> bool {
        self.circuit_mirror.load(Ordering::Relaxed) & QUIET != 0
    }

    pub(crate) fn breaker_is_closed(&self) -> bool {
        self.circuit_mirror.load(Ordering::Relaxed) & CLOSED != 0
    }

    pub(super) fn is_isolated(&self) -> bool {
        !self.breaker_is_closed() && lock(&self.circuit).is_isolated()
    }

    pub(crate) fn bucket<R>(&self, action: impl FnOnce(&mut Bucket) -> R) -> R {
        let mut bucket = lock(&self.bucket);
        let result = action(&mut bucket);
        self.deposit_interval
            .store(bucket.deposit_interval(), Ordering::Relaxed);
        result
    }

    /// See [`Bucket::deposit_interval`].
    #[inline]
    pub(super) fn deposit_interval(&self) -> u32 {
        self.deposit_interval.load(Ordering::Relaxed)
    }

    pub(super) fn waiters<R>(&self, control: Control, action: impl FnOnce(&mut Waiters) -> R) -> R {
        (lock(&self.waiters).get_or_insert_default()).with(control, action)
    }

    pub(crate) fn key_id(&self) -> Option<KeyId> {
        self.key_id.get().copied()
    }

    pub(super) fn is_target(&self) -> bool {
        self.is_target.load(Ordering::Relaxed)
    }

    pub(super) fn make_target(&self) {
        if !self.is_target() {
            self.is_target.store(true, Ordering::Relaxed);
        }
    }

    pub(crate) fn is_held(&self, now: Timestamp) -> bool {
        now.0 < self.held_until.load(Ordering::Relaxed)
    }

    /// It replaces any earlier hold, since it is the server's latest word.
    pub(crate) fn hold_until(&self, end: Timestamp) {
        if !self.is_no_room {
            self.held_until.store(end.0, Ordering::Relaxed);
        }
    }

    /// Notes whether it answered an attempt of `failover`. While it always does, nothing is written.
    pub(crate) fn record_answer(&self, answered: bool) {
        let shift = |old: u32| Some(old << 1 | u32::from(answered)).filter(|new| *new != old);
        if !self.is_no_room {
            let _ = (self.answers).fetch_update(Ordering::Relaxed, Ordering::Relaxed, shift);
        }
    }

    /// How many of the last `attempts` of `failover` it answered, which are fewer than 32.
    pub(crate) fn answers_among(&self, attempts: u32) -> u32 {
        (self.answers.load(Ordering::Relaxed) & ((1 << attempts) - 1)).count_ones()
    }

    pub(crate) fn latency<R>(&self, action: impl FnOnce(&mut Latency) -> R) -> R {
        action(lock(&self.latency).get_or_insert_with(|| {
            Box::new(Latency {
                for_hedge: Estimate::new(),
                for_ceiling: Estimate::new(),
                for_backoff: Estimate::new(),
                hedge_rate: HedgeRate::new(),
            })
        }))
    }
}

impl Evict for State {
    fn borrowers(&self) -> usize {
        self.borrowers.load(Ordering::Relaxed)
    }

    fn evicted(&self) {
        self.evicted.store(true, Ordering::Relaxed);
    }

    fn is_stale(&self) -> bool {
        let mut borrowed = [&self.breaker_from, &self.budget_from]
            .into_iter()
            .flatten();
        borrowed.any(|owner| owner.0.evicted.load(Ordering::Relaxed)) && self.breaker_is_closed()
    }

    fn worth(&self, now: Timestamp) -> Worth {
        // Not by the mirror, which may lag behind a call that has just opened it.
        let mut circuit = lock(&self.circuit);
        if circuit.is_quiet() && !lock(&self.bucket).is_short() {
            return Worth::Nothing;
        }
        match circuit.state(now) {
            // An isolated key is isolated again when it comes back.
            BreakerState::Closed | BreakerState::Isolated => Worth::Little,
            _ => Worth::Keeping,
        }
    }
}
