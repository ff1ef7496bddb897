//! Makes a failing scenario smaller, for as long as it still fails.

use std::sync::Arc;

use crate::dependency::{Dependency, HEALTHY};
use crate::scenario::{Call, Kind, PolicySettings, Preset, Scenario, Step};

pub(crate) fn shrink(mut scenario: Scenario, fails: impl Fn(&Scenario) -> bool) -> Scenario {
    while let Some(smaller) = simpler(&scenario).into_iter().find(&fails) {
        scenario = smaller;
    }
    // Last, because a simpler program often needs other requests to fail.
    let mut chunk = scenario.traffic.len();
    while chunk > 1 {
        chunk = chunk.div_ceil(2);
        for start in (0..scenario.traffic.len()).step_by(chunk).rev() {
            let mut fewer = scenario.clone();
            (fewer.traffic).drain(start..scenario.traffic.len().min(start + chunk));
            if fails(&fewer) {
                scenario = fewer;
            }
        }
    }
    scenario
}

/// Each scenario that is one change simpler. None takes longer when nothing fails, so its
/// timeouts are still long enough.
fn simpler(scenario: &Scenario) -> Vec<Scenario> {
    let mut all = Vec::new();
    let mut add = |change: &dyn Fn(&mut Scenario)| {
        all.push(scenario.clone());
        change(all.last_mut().unwrap());
    };
    for program in simpler_steps(&scenario.program) {
        add(&|scenario| scenario.program = program.clone());
    }
    for (index, policy) in scenario.policies.iter().enumerate() {
        for policy in simpler_policies(*policy) {
            add(&|scenario| scenario.policies[index] = policy);
        }
    }
    for (index, dependency) in scenario.dependencies.iter().enumerate() {
        for dependency in simpler_dependencies(dependency) {
            add(&|scenario| scenario.dependencies[index] = dependency.clone());
        }
    }
    all
}

fn simpler_steps(step: &Step) -> Vec<Arc<Step>> {
    let mut all = step.children.clone();
    let mut add = |change: &dyn Fn(&mut Step)| {
        let mut step = step.clone();
        change(&mut step);
        all.push(Arc::new(step));
    };
    for (index, child) in step.children.iter().enumerate() {
        if step.children.len() > 2 {
            add(&|step| drop(step.children.remove(index)));
        }
        for child in simpler_steps(child) {
            add(&|step| step.children[index] = child.clone());
        }
    }
    if let Kind::Call(call) = step.kind {
        let (limiter, extra) = (None, None);
        for simpler in [Call { limiter, ..call }, Call { extra, ..call }] {
            if simpler != call {
                add(&|step| step.kind = Kind::Call(simpler));
            }
        }
    }
    all
}

fn simpler_policies(policy: PolicySettings) -> impl Iterator<Item = PolicySettings> {
    let changes: [fn(&mut PolicySettings); 9] = [
        |policy| policy.copies = 1,
        |policy| {
            if policy.preset == Preset::Http {
                policy.preset = Preset::Default;
            }
        },
        |policy| policy.waits &= matches!(policy.preset, Preset::Batch | Preset::Forever),
        |policy| policy.reset_after = None,
        |policy| policy.max_pushback = None,
        |policy| policy.idle_timeout = None,
        |policy| policy.attempts = PolicySettings::HTTP.attempts,
        |policy| policy.repeatable = PolicySettings::HTTP.repeatable,
        |policy| policy.budget = PolicySettings::HTTP.budget,
    ];
    changes.into_iter().filter_map(move |change| {
        let mut simpler = policy;
        change(&mut simpler);
        (simpler != policy).then_some(simpler)
    })
}

fn simpler_dependencies(dependency: &Dependency) -> Vec<Dependency> {
    let mut all = vec![dependency.clone(); dependency.timeline.len() + 1];
    for (index, simpler) in all.iter_mut().enumerate() {
        match simpler.timeline.get_mut(index) {
            Some((_, condition)) => *condition = HEALTHY,
            None => simpler.varies = false,
        }
    }
    all.retain(|simpler| simpler != dependency);
    all
}
