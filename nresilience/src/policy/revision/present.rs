//! Swapping a policy's settings while calls hold them.
//!
//! A call keeps its revision until it ends, and the last to let go frees it. One
//! reference count would be a write that every call shares, so there is a count for
//! each processor, and a thread always uses the same one. `arc-swap` does not do
//! this: it falls back to the one count once a thread holds eight guards, and a
//! worker has far more calls in flight than that.

use std::cell::Cell;
use std::num::NonZero;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};
use std::thread;

use crate::policy::{Policy, Settings};
use crate::settings::{Layer, Overrides};
use crate::sync::lock;

struct Revision {
    settings: Settings,
    per_call_keys: Overrides,
    entries: Vec<String>,
}

/// A revision under the reference count of one stripe, on a cache line of its own.
#[repr(align(128))]
struct Handle(Arc<Revision>);

#[derive(Default)]
#[repr(align(128))]
struct Stripe(Mutex<Option<Arc<Handle>>>);

pub(crate) struct Revisions {
    /// While this is unset, a call reads nothing else.
    is_revised: AtomicBool,
    stripes: OnceLock<Box<[Stripe]>>,
}

impl Revisions {
    pub(crate) const fn new() -> Self {
        Self {
            is_revised: AtomicBool::new(false),
            stripes: OnceLock::new(),
        }
    }

    #[inline]
    pub(crate) fn current(&self) -> RevisionRef {
        match self.is_revised.load(Ordering::Acquire) {
            true => RevisionRef(self.handle()),
            false => RevisionRef(None),
        }
    }

    #[inline(never)]
    fn handle(&self) -> Option<Arc<Handle>> {
        let stripes = self.stripes.get()?;
        lock(&stripes[thread_number() & (stripes.len() - 1)].0).clone()
    }

    fn replace(&self, revision: Option<Arc<Revision>>) {
        static STRIPES: LazyLock<usize> = LazyLock::new(|| {
            let processors = thread::available_parallelism().map_or(1, NonZero::get);
            processors.next_power_of_two()
        });
        let make = || (0..*STRIPES).map(|_| Stripe::default()).collect();
        for stripe in self.stripes.get_or_init(make) {
            let handle = revision.clone().map(|revision| Arc::new(Handle(revision)));
            *lock(&stripe.0) = handle;
        }
        self.is_revised.store(revision.is_some(), Ordering::Release);
    }
}

/// Threads are numbered as they first ask, so the workers of a runtime get different stripes.
fn thread_number() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    std::thread_local! {
        static NUMBER: Cell<Option<usize>> = const { Cell::new(None) };
    }
    NUMBER.with(|number| {
        let drawn = (number.get()).unwrap_or_else(|| NEXT.fetch_add(1, Ordering::Relaxed));
        number.set(Some(drawn));
        drawn
    })
}

/// A hold on the revision that was in force, if there was one.
#[derive(Clone)]
pub(crate) struct RevisionRef(Option<Arc<Handle>>);

impl RevisionRef {
    #[inline]
    fn get(&self) -> Option<&Revision> {
        self.0.as_ref().map(|handle| &*handle.0)
    }

    #[inline]
    pub(crate) fn settings(&self) -> Option<&Settings> {
        self.get().map(|revision| &revision.settings)
    }

    /// The per-call keys as the configuration wrote them, which also lie over an attribute's.
    #[inline]
    pub(crate) fn per_call_keys(&self) -> Option<&Overrides> {
        self.get().map(|revision| &revision.per_call_keys)
    }

    pub(crate) fn entries(&self) -> &[String] {
        self.get().map_or(&[], |revision| &revision.entries)
    }
}

impl Policy {
    /// The settings in the code.
    pub(crate) fn written(&self) -> &Layer {
        &self.written.layer
    }

    /// The policy whose `control` this one shares, if it does.
    pub(crate) fn owner_of(&self, control: &str) -> Option<&Self> {
        match control {
            "breaker" => self.breaker_owner,
            "budget" => self.budget_owner,
            _ => None,
        }
    }

    /// Lays `configured` over the code's settings, in place of any earlier revision.
    /// `entries` describes it, and is empty if it sets nothing.
    pub(crate) fn revise(&self, configured: &Layer, entries: &[String]) {
        let revision = (!entries.is_empty()).then(|| Revision {
            settings: Settings::new(self.written(), Some(configured)),
            per_call_keys: configured.call,
            entries: entries.to_vec(),
        });
        self.shared().revisions.replace(revision.map(Arc::new));
    }
}
