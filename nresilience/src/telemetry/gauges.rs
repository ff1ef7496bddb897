//! The state of policies and limiters as gauges of the `metrics` facade.

use metrics::{Key, Label, Recorder};

use super::metrics::METADATA;
use crate::health::{self, PolicyHealth};
use crate::{Policy, PolicyStatus};

const BREAKERS: &str = "nresilience_breakers";
const BUDGET: &str = "nresilience_budget_used_ratio";
const IN_USE: &str = "nresilience_limiter_permits_in_use";
const LIMIT: &str = "nresilience_limiter_limit";
const QUEUED: &str = "nresilience_limiter_queued";

pub(crate) fn describe(recorder: &dyn Recorder) {
    for (name, help) in [
        (BREAKERS, "How many breakers are in each state."),
        (BUDGET, "The share of the retry budget that is spent."),
        (IN_USE, "Permits that are held, or not yet earned back."),
        (LIMIT, "The most permits that can be in use."),
        (QUEUED, "Callers that wait for a permit."),
    ] {
        recorder.describe_gauge(name.into(), None, help.into());
    }
}

fn set(recorder: &dyn Recorder, name: &'static str, labels: Vec<Label>, value: f64) {
    let key = Key::from_parts(name, labels);
    recorder.register_gauge(&key, &METADATA).set(value);
}

/// Every series is written, even of a control that is off, since a reload may
/// have just turned it off and a gauge keeps its last value.
pub(crate) fn of_policy(recorder: &dyn Recorder, policy: &Policy) {
    let mut breakers = PolicyHealth::BY_SEVERITY.map(|state| (state, 0_u32));
    let mut budget_used = 0.0_f64;
    policy.each_state(|plan| {
        let status = PolicyStatus::of(plan);
        for (state, count) in &mut breakers {
            *count += u32::from(status.breaker() == Some(*state));
        }
        budget_used = budget_used.max(status.budget_used().unwrap_or(0.0));
    });
    let name = Label::new("policy", policy.name().to_owned());
    for (state, count) in breakers {
        let state = Label::from_static_parts("state", state.as_str());
        set(recorder, BREAKERS, vec![name.clone(), state], count.into());
    }
    set(recorder, BUDGET, vec![name], budget_used);
}

pub(crate) fn of_limiters(recorder: &dyn Recorder) {
    for limiter in health::limiters() {
        for (name, value) in [
            (IN_USE, limiter.in_use),
            (LIMIT, limiter.limit),
            (QUEUED, limiter.queued),
        ] {
            let labels = vec![Label::new("limiter", limiter.name.clone())];
            set(recorder, name, labels, value.into());
        }
    }
}
