//! The inside of a sandbox, and how the rest of the library finds it.

use std::num::NonZeroU16;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, RwLock};
use std::time::Duration;

use tokio::runtime::{self, Handle};

use super::{FaultRule, Rule, process};
use crate::sync::{lock, unpoisoned};
use crate::{Event, Verdict};

/// The sandbox of each runtime that has one.
static SANDBOXES: RwLock<Vec<(runtime::Id, Arc<SandboxState>)>> = RwLock::new(Vec::new());
/// Whether `SANDBOXES` has any: all that a program without a sandbox ever reads.
static ANY: AtomicBool = AtomicBool::new(false);

type Listener = Arc<dyn Fn(&Event<'_>) + Send + Sync>;

/// The sandbox that some code runs in, if any.
#[derive(Clone)]
pub(crate) struct SandboxRef(pub(super) Option<Arc<SandboxState>>);

impl SandboxRef {
    /// The sandbox of the simulated process, or else of the runtime, that the caller is in.
    #[inline]
    pub(crate) fn current() -> Self {
        Self(
            ANY.load(Ordering::Relaxed)
                .then(SandboxState::find)
                .flatten(),
        )
    }

    pub(crate) fn skips_delays(&self) -> bool {
        (self.0.as_ref()).is_some_and(|state| state.no_delays.load(Ordering::Relaxed))
    }

    #[inline]
    pub(crate) fn allows_one_attempt(&self) -> bool {
        (self.0.as_ref()).is_some_and(|state| state.one_attempt.load(Ordering::Relaxed))
    }

    pub(crate) fn random(&self) -> Option<f64> {
        Some(lock(&self.0.as_ref()?.jitter).f64())
    }

    #[inline]
    pub(crate) fn is_listening(&self) -> bool {
        (self.0.as_ref()).is_some_and(|state| state.hears_successes.load(Ordering::Relaxed))
    }

    /// No lock is held meanwhile: a listener runs the `Display` of the caller's error.
    pub(crate) fn tell(&self, event: &Event<'_>) {
        if let Some(state) = &self.0 {
            let listeners = lock(&state.listeners).clone();
            listeners.iter().for_each(|listener| listener(event));
        }
    }

    /// The rule for the policy of this name.
    #[inline]
    pub(crate) fn faults_of<'a>(&self, policy: impl FnOnce() -> &'a str) -> FaultRule {
        FaultRule(self.0.as_ref().and_then(|state| state.rule_for(policy())))
    }
}

pub(crate) struct SandboxState {
    number: u64,
    pub(crate) no_delays: AtomicBool,
    pub(crate) one_attempt: AtomicBool,
    pub(crate) jitter: Mutex<fastrand::Rng>,
    listeners: Mutex<Arc<[Listener]>>,
    hears_successes: AtomicBool,
    rules: Mutex<Vec<Rule>>,
}

impl SandboxState {
    pub(crate) fn new() -> Arc<Self> {
        static NUMBERS: AtomicU64 = AtomicU64::new(0);
        Arc::new(Self {
            number: NUMBERS.fetch_add(1, Ordering::Relaxed),
            no_delays: AtomicBool::new(false),
            one_attempt: AtomicBool::new(false),
            jitter: Mutex::new(fastrand::Rng::new()),
            listeners: Mutex::default(),
            hears_successes: AtomicBool::new(false),
            rules: Mutex::default(),
        })
    }

    /// Gives `runtime` a new sandbox, until it shuts down or is given another.
    pub(crate) fn install(runtime: &Handle) -> Arc<Self> {
        let sandbox = Self::new();
        if replace(runtime.id(), Some(sandbox.clone())).is_none() {
            // A runtime drops its tasks as it shuts down, before its id can be reused.
            let uninstall = Uninstall(runtime.id());
            runtime.spawn(async move {
                let _uninstall = uninstall;
                std::future::pending::<()>().await;
            });
        }
        sandbox
    }

    #[cold]
    fn find() -> Option<Arc<Self>> {
        process::current().or_else(Self::of_runtime)
    }

    fn of_runtime() -> Option<Arc<Self>> {
        let runtime = Handle::try_current().ok()?.id();
        let sandboxes = unpoisoned(SANDBOXES.read());
        let (_, sandbox) = sandboxes.iter().find(|(id, _)| *id == runtime)?;
        Some(sandbox.clone())
    }

    /// It is never reused.
    pub(super) fn number(&self) -> u64 {
        self.number
    }

    #[track_caller]
    pub(crate) fn set_rule(&self, rule: Rule) {
        let mut rules = lock(&self.rules);
        match rules.iter().position(|held| held.policy == rule.policy) {
            Some(place) => rules[place] = rule,
            None if rules.len() < u16::MAX.into() => rules.push(rule),
            None => panic!("a sandbox holds faults for at most 65,535 names"),
        }
    }

    fn rule_for(&self, policy: &str) -> Option<NonZeroU16> {
        let place = lock(&self.rules)
            .iter()
            .position(|rule| rule.policy == policy)?;
        NonZeroU16::new(u16::try_from(place + 1).ok()?)
    }

    pub(super) fn draw(&self, rule: NonZeroU16) -> Option<(Option<Duration>, Option<Verdict>)> {
        let place = usize::from(rule.get() - 1);
        lock(&self.rules).get_mut(place).map(Rule::draw)
    }

    pub(crate) fn listen(&self, listener: impl Fn(&Event<'_>) + Send + Sync + 'static) {
        self.hears_successes.store(true, Ordering::Relaxed);
        self.listen_for_trouble(listener);
    }

    /// As `listen`, but it may miss calls that succeed at once, which then keep their fast path.
    pub(crate) fn listen_for_trouble(&self, listener: impl Fn(&Event<'_>) + Send + Sync + 'static) {
        let mut listeners = lock(&self.listeners);
        let added: Listener = Arc::new(listener);
        *listeners = listeners.iter().cloned().chain([added]).collect();
    }
}

/// Sets the sandbox of `runtime`, and gives the one that it had.
fn replace(runtime: runtime::Id, sandbox: Option<Arc<SandboxState>>) -> Option<Arc<SandboxState>> {
    let mut sandboxes = unpoisoned(SANDBOXES.write());
    let place = sandboxes.iter().position(|(id, _)| *id == runtime);
    let former = place.map(|place| sandboxes.swap_remove(place).1);
    sandboxes.extend(sandbox.map(|sandbox| (runtime, sandbox)));
    ANY.store(!sandboxes.is_empty(), Ordering::Relaxed);
    former
}

struct Uninstall(runtime::Id);

impl Drop for Uninstall {
    fn drop(&mut self) {
        replace(self.0, None);
    }
}
