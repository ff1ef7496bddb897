//! The inside of a sandbox, and how the rest of the library finds it.

use std::num::NonZeroU16;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, RwLock};
use std::time::Duration;

use tokio::runtime::{self, Handle};

use super::faults::Rule;
use crate::sync::{lock, unpoisoned};
use crate::{Event, Verdict};

/// The sandbox of each runtime that has one.
static WORLDS: RwLock<Vec<(runtime::Id, Arc<World>)>> = RwLock::new(Vec::new());
/// Whether `WORLDS` has any: all that a program without a sandbox ever reads.
static ANY: AtomicBool = AtomicBool::new(false);

type Listener = Arc<dyn Fn(&Event<'_>) + Send + Sync>;

/// A rule of faults, from 1. It fits the padding of an attempt's frame.
pub(crate) type RuleNumber = NonZeroU16;

pub(crate) struct World {
    number: u64,
    pub(super) no_delays: AtomicBool,
    pub(super) one_attempt: AtomicBool,
    pub(super) jitter: Mutex<fastrand::Rng>,
    listeners: Mutex<Arc<[Listener]>>,
    rules: Mutex<Vec<Rule>>,
}

impl World {
    /// Gives `runtime` a new sandbox, until it shuts down or is given another.
    pub(super) fn install(runtime: &Handle) -> Arc<Self> {
        static NUMBERS: AtomicU64 = AtomicU64::new(0);
        let world = Arc::new(Self {
            number: NUMBERS.fetch_add(1, Ordering::Relaxed),
            no_delays: AtomicBool::new(false),
            one_attempt: AtomicBool::new(false),
            jitter: Mutex::new(fastrand::Rng::new()),
            listeners: Mutex::default(),
            rules: Mutex::default(),
        });
        if replace(runtime.id(), Some(world.clone())).is_none() {
            // A runtime drops its tasks as it shuts down, before its id can be reused.
            let tenancy = Tenancy(runtime.id());
            runtime.spawn(async move {
                let _tenancy = tenancy;
                std::future::pending::<()>().await;
            });
        }
        world
    }

    /// The sandbox of the runtime that the caller is in.
    #[inline]
    pub(crate) fn current() -> Option<Arc<Self>> {
        match ANY.load(Ordering::Relaxed) {
            true => Self::find(),
            false => None,
        }
    }

    #[cold]
    fn find() -> Option<Arc<Self>> {
        let runtime = Handle::try_current().ok()?.id();
        let worlds = unpoisoned(WORLDS.read());
        let (_, world) = worlds.iter().find(|(id, _)| *id == runtime)?;
        Some(world.clone())
    }

    /// It is never reused.
    pub(super) fn number(&self) -> u64 {
        self.number
    }

    pub(crate) fn skips_delays(&self) -> bool {
        self.no_delays.load(Ordering::Relaxed)
    }

    pub(crate) fn allows_one_attempt(&self) -> bool {
        self.one_attempt.load(Ordering::Relaxed)
    }

    pub(crate) fn random(&self) -> f64 {
        lock(&self.jitter).f64()
    }

    #[track_caller]
    pub(super) fn set_rule(&self, rule: Rule) {
        let mut rules = lock(&self.rules);
        match rules.iter().position(|held| held.policy == rule.policy) {
            Some(place) => rules[place] = rule,
            None if rules.len() < u16::MAX.into() => rules.push(rule),
            None => panic!("a sandbox holds faults for at most 65,535 names"),
        }
    }

    pub(crate) fn rule_for(&self, policy: &str) -> Option<RuleNumber> {
        let place = lock(&self.rules)
            .iter()
            .position(|rule| rule.policy == policy)?;
        RuleNumber::new(u16::try_from(place + 1).ok()?)
    }

    pub(super) fn draw(&self, rule: RuleNumber) -> Option<(Option<Duration>, Option<Verdict>)> {
        let place = usize::from(rule.get() - 1);
        lock(&self.rules).get_mut(place).map(Rule::draw)
    }

    pub(super) fn listen(&self, listener: impl Fn(&Event<'_>) + Send + Sync + 'static) {
        let mut listeners = lock(&self.listeners);
        let added: Listener = Arc::new(listener);
        *listeners = listeners.iter().cloned().chain([added]).collect();
    }

    pub(crate) fn is_listening(&self) -> bool {
        !lock(&self.listeners).is_empty()
    }

    /// No lock is held meanwhile: a listener runs the `Display` of the caller's error.
    pub(crate) fn tell(&self, event: &Event<'_>) {
        let listeners = lock(&self.listeners).clone();
        listeners.iter().for_each(|listener| listener(event));
    }
}

/// Sets the sandbox of `runtime`, and gives the one that it had.
fn replace(runtime: runtime::Id, world: Option<Arc<World>>) -> Option<Arc<World>> {
    let mut worlds = unpoisoned(WORLDS.write());
    let place = worlds.iter().position(|(id, _)| *id == runtime);
    let former = place.map(|place| worlds.swap_remove(place).1);
    worlds.extend(world.map(|world| (runtime, world)));
    ANY.store(!worlds.is_empty(), Ordering::Relaxed);
    former
}

struct Tenancy(runtime::Id);

impl Drop for Tenancy {
    fn drop(&mut self) {
        replace(self.0, None);
    }
}
