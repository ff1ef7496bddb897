//! Putting a configuration in force.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use super::resolve::{self, Change};
use super::tree::Entry;
use super::{Config, Error, Problem};
use crate::control::breaker::Transition;
use crate::policy::State;
use crate::sandbox::{PerSandbox, SandboxRef};
use crate::sync::lock;
use crate::{Policy, registry, telemetry};

/// The section of a configuration for each name, as the code spells it.
type Applied = BTreeMap<String, Entry>;

/// The configuration in force, whose lock lets one at a time be applied. A sandbox
/// has a configuration of its own.
fn applied() -> MutexGuard<'static, Applied> {
    static PROCESS: Mutex<Applied> = Mutex::new(Applied::new());
    static IN_SANDBOX: PerSandbox<Mutex<Applied>> = PerSandbox::new();
    lock((IN_SANDBOX.get(&SandboxRef::current(), Mutex::default)).unwrap_or(&PROCESS))
}

/// Applies `config`, unless it has problems or `problems` has some already.
pub(super) fn install(config: &Config, mut problems: Vec<Problem>) -> Result<(), Error> {
    registry::on_new_policy(catch_up);
    // The initialiser of a lazy static may register a policy, which takes the lock.
    drop(registry::policies());
    let mut in_force = applied();
    let policies = registry::policies();
    let mut names: Vec<_> = policies.iter().map(|policy| policy.name()).collect();
    names.dedup();

    let sections = resolve::sections(config, &mut problems);
    let sections = resolve::assign(&sections, &names, &mut problems);
    let changes: Vec<_> = (policies.iter())
        .map(|policy| match sections.get(policy.name()) {
            Some(section) => resolve::change(section, policy, &mut problems),
            None => Change::NONE,
        })
        .collect();
    if !problems.is_empty() {
        drop(in_force);
        return Err(Error::new(problems));
    }
    let news: Vec<_> = (policies.iter().zip(changes))
        .filter_map(|(policy, change)| revise(policy, change))
        .collect();
    *in_force = (sections.into_iter())
        .map(|(name, section)| (name.into(), section.clone()))
        .collect();
    drop(in_force);
    news.into_iter().for_each(News::announce);
    Ok(())
}

/// Gives a policy that has just been registered the overrides for its name.
fn catch_up(policy: &Policy) {
    let in_force = applied();
    let Some(section) = in_force.get(policy.name()) else {
        return;
    };
    let mut problems = Vec::new();
    let change = resolve::change(section, policy, &mut problems);
    let news = problems.is_empty().then(|| revise(policy, change));
    drop(in_force);
    news.into_iter().flatten().for_each(News::announce);
    #[cfg(feature = "tracing")]
    for problem in problems {
        tracing::warn!(
            target: "nresilience",
            policy = policy.name(),
            %problem,
            "the configuration in force does not fit this policy, which keeps its own settings"
        );
    }
}

/// What to tell listeners once the lock is released.
struct News<'p> {
    policy: &'p Policy,
    /// The breakers that were closed: each with its key's state, or `None` for the policy's own.
    closed: Vec<(Option<Arc<State>>, Transition)>,
    #[cfg(feature = "tracing")]
    entries: Vec<String>,
}

/// `None` if the policy already stands so.
fn revise(policy: &Policy, change: Change) -> Option<News<'_>> {
    let before = policy.settings();
    if before.entries() == change.entries {
        return None;
    }
    let turns_on =
        change.layer.over(policy.written()).breaker.is_on() && !before.layer.breaker.is_on();
    let closed = match turns_on && policy.owner_of("breaker").is_none() {
        true => forget_incidents(policy),
        false => Vec::new(),
    };
    policy.revise(&change.layer, &change.entries);
    Some(News {
        policy,
        closed,
        #[cfg(feature = "tracing")]
        entries: change.entries,
    })
}

/// A breaker that was off has seen nothing since, so what it remembers is out of
/// date, and so are the tickets that calls still hold. An operator's isolation stays.
fn forget_incidents(policy: &Policy) -> Vec<(Option<Arc<State>>, Transition)> {
    let shared = policy.shared();
    let keys = shared.keyed.values().into_iter().map(Some);
    let close = |key: Option<Arc<State>>| {
        let state = key.as_deref().unwrap_or(&shared.unkeyed);
        let closed = state.circuit(|circuit| (!circuit.is_isolated()).then(|| circuit.reset()));
        Some((key, closed??))
    };
    keys.chain([None]).filter_map(close).collect()
}

impl News<'_> {
    fn announce(self) {
        let policy = self.policy;
        #[cfg(feature = "tracing")]
        match self.entries.join(", ") {
            overrides if overrides.is_empty() => {
                tracing::info!(target: "nresilience", policy = policy.name(), "overrides removed");
            }
            overrides => {
                tracing::info!(target: "nresilience", policy = policy.name(), overrides, "overrides applied");
            }
        }
        for (key, transition) in self.closed {
            let state = key.as_deref().unwrap_or(&policy.shared().unkeyed);
            telemetry::emit(policy, state, transition.into(), None);
        }
    }
}
