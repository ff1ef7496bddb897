//! Putting a configuration in force.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use super::resolve::{self, Change, Kind};
use super::tree::Entry;
use super::{Config, Error, Problem, limiters};
use crate::control::breaker::Transition;
use crate::policy::State;
use crate::sandbox::{PerSandbox, SandboxRef};
use crate::sync::lock;
use crate::{Limiter, Policy, registry, telemetry};

/// The section of a configuration for each name, as the code spells it.
type Sections = BTreeMap<String, Entry>;

#[derive(Default)]
struct Applied {
    policies: Sections,
    limiters: Sections,
}

fn owned(sections: BTreeMap<&str, &Entry>) -> Sections {
    let owned = |(name, section): (&str, &Entry)| (name.into(), section.clone());
    sections.into_iter().map(owned).collect()
}

/// The configuration in force, whose lock lets one at a time be applied. A sandbox
/// has a configuration of its own.
fn applied() -> MutexGuard<'static, Applied> {
    static PROCESS: Mutex<Applied> = Mutex::new(Applied {
        policies: Sections::new(),
        limiters: Sections::new(),
    });
    static IN_SANDBOX: PerSandbox<Mutex<Applied>> = PerSandbox::new();
    lock((IN_SANDBOX.get(&SandboxRef::current(), Mutex::default)).unwrap_or(&PROCESS))
}

/// Applies `config`, unless it has problems or `problems` has some already.
pub(super) fn install(config: &Config, mut problems: Vec<Problem>) -> Result<(), Error> {
    registry::on_new(catch_up);
    registry::on_new(catch_up_limiter);
    // The initialiser of a lazy static may register a policy, which takes the lock.
    drop((registry::policies(), registry::limiters()));
    let mut in_force = applied();
    let policies = registry::policies();
    let mut names: Vec<_> = policies.iter().map(|policy| policy.name()).collect();
    names.dedup();

    let [sections, of_limiters] = resolve::sections(config, &mut problems);
    let limiters = limiters::named();
    let of_limiters = limiters::assign(&of_limiters, &limiters, &mut problems);
    let limits: Vec<_> = (limiters.iter())
        .map(|limiter| match of_limiters.get(limiter.title()) {
            Some(section) => limiters::change(section, limiter, &mut problems),
            None => crate::limit::Change::NONE,
        })
        .collect();
    let sections = resolve::assign(Kind::Policy, &sections, &names, &mut problems);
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
    let revised: Vec<_> = (limiters.iter().zip(limits))
        .filter(|(limiter, change)| limiters::revise(limiter, *change))
        .collect();
    *in_force = Applied {
        policies: owned(sections),
        limiters: owned(of_limiters),
    };
    drop(in_force);
    news.into_iter().for_each(News::announce);
    for (limiter, _) in revised {
        limiters::announce(limiter);
    }
    Ok(())
}

/// Gives a policy that has just been registered the overrides for its name.
fn catch_up(policy: &Policy) {
    let in_force = applied();
    let Some(section) = in_force.policies.get(policy.name()) else {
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

/// Gives a limiter that has just been registered the overrides for its name.
fn catch_up_limiter(limiter: &Limiter) {
    let in_force = applied();
    let section = in_force.limiters.get(limiter.title());
    let mut problems = Vec::new();
    // It may have been listed before, under a configuration that has gone since.
    let change = match section.filter(|_| limiter.is_named()) {
        Some(section) => limiters::change(section, limiter, &mut problems),
        None => crate::limit::Change::NONE,
    };
    let is_revised = problems.is_empty() && limiters::revise(limiter, change);
    drop(in_force);
    if is_revised {
        limiters::announce(limiter);
    }
    #[cfg(feature = "tracing")]
    for problem in problems {
        tracing::warn!(
            target: "nresilience",
            limiter = limiter.title(),
            %problem,
            "the configuration in force does not fit this limiter, which keeps its own limit"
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
