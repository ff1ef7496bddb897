//! The state of policies and limiters as gauges of the `metrics` facade.

use std::collections::HashMap;
use std::ops::Deref;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use metrics::{Key, Label, Level, Metadata, Recorder, with_recorder};

use crate::timestamp::Timestamp;
use crate::{BreakerState, Limiter, LimiterStatus, Policy, PolicyStatus, registry, time};

pub(super) const METADATA: Metadata<'_> = Metadata::new("nresilience", Level::INFO, None);

/// How often calls bring the gauges up to date.
const REFRESH: Duration = Duration::from_secs(1);
/// The most limiters whose gauges one call writes.
const LIMITERS_PER_CALL: usize = 4;

const BREAKERS: &str = "nresilience_breakers";
const BUDGET: &str = "nresilience_budget_used_ratio";
const IN_USE: &str = "nresilience_limiter_permits_in_use";
const LIMIT: &str = "nresilience_limiter_limit";
const QUEUED: &str = "nresilience_limiter_queued";

/// When some gauges were last brought up to date.
pub(super) struct Refreshed(AtomicI64);

impl Refreshed {
    pub(super) const fn never() -> Self {
        Self(AtomicI64::new(Timestamp::LONG_AGO.0))
    }

    /// The time of the last refresh, if another is due.
    fn overdue(&self, now: Timestamp) -> Option<Timestamp> {
        let last = Timestamp(self.0.load(Ordering::Relaxed));
        (now.since(last) >= REFRESH || last.is_from_other_clock(now)).then_some(last)
    }

    /// Records a refresh, if one is due. True for one caller in each period.
    fn claim(&self, now: Timestamp) -> bool {
        self.overdue(now).is_some_and(|last| {
            (self.0)
                .compare_exchange(last.0, now.0, Ordering::Relaxed, Ordering::Relaxed)
                .is_ok()
        })
    }
}

/// A call's part in keeping the gauges fresh: those of its policy once a second, and
/// those of the next few limiters while a round through all of them is due.
pub(super) fn after_call(recorder: &dyn Recorder, policy: &Policy, refreshed: &Refreshed) {
    static ROUND_ENDED: Refreshed = Refreshed::never();
    let now = time::now();
    if refreshed.claim(now) {
        of_policy(recorder, policy);
    } else if ROUND_ENDED.overdue(now).is_none() {
        return;
    }
    let (limiters, ends_round) = registry::next_limiters(LIMITERS_PER_CALL);
    if ends_round {
        ROUND_ENDED.claim(now);
    }
    for limiter in limiters {
        of_limiters(recorder, limiter.title(), &[&limiter]);
    }
}

/// Writes the gauges of every listed policy and limiter. Those of one name share a series.
pub(crate) fn of_everything() {
    with_recorder(|recorder| {
        describe(recorder);
        for (name, policies) in by_name(&registry::policies(), Policy::name) {
            of_policies(recorder, name, &policies);
        }
        for (name, limiters) in by_name(&registry::limiters(), Limiter::title) {
            of_limiters(recorder, name, &limiters);
        }
    });
}

fn by_name<T>(all: &[impl Deref<Target = T>], name: fn(&T) -> &str) -> HashMap<&str, Vec<&T>> {
    let mut groups = HashMap::<_, Vec<_>>::new();
    for each in all {
        groups.entry(name(each)).or_default().push(&**each);
    }
    groups
}

pub(super) fn describe(recorder: &dyn Recorder) {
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

pub(super) fn of_policy(recorder: &dyn Recorder, policy: &Policy) {
    of_policies(recorder, policy.name(), &[policy]);
}

/// Every series is written, even of a control that is off, since a reload may
/// have just turned it off and a gauge keeps its last value.
fn of_policies(recorder: &dyn Recorder, name: &str, policies: &[&Policy]) {
    let mut breakers = BreakerState::BY_SEVERITY.map(|state| (state, 0_u32));
    let mut budget_used = 0.0_f64;
    for policy in policies {
        policy.each_state(|plan| {
            let status = PolicyStatus::of(plan);
            for (state, count) in &mut breakers {
                *count += u32::from(status.breaker() == Some(*state));
            }
            budget_used = budget_used.max(status.budget_used().unwrap_or(0.0));
        });
    }
    let name = Label::new("policy", name.to_owned());
    for (state, count) in breakers {
        let state = Label::from_static_parts("state", state.as_str());
        set(recorder, BREAKERS, vec![name.clone(), state], count.into());
    }
    set(recorder, BUDGET, vec![name], budget_used);
}

fn of_limiters(recorder: &dyn Recorder, name: &str, limiters: &[&Limiter]) {
    let statuses: Vec<_> = limiters.iter().map(|limiter| limiter.status()).collect();
    let total = |read: fn(&LimiterStatus) -> u32| statuses.iter().map(read).map(f64::from).sum();
    for (gauge, value) in [
        (IN_USE, total(LimiterStatus::in_use)),
        (LIMIT, total(LimiterStatus::limit)),
        (QUEUED, total(LimiterStatus::queued)),
    ] {
        let labels = vec![Label::new("limiter", name.to_owned())];
        set(recorder, gauge, labels, value);
    }
}
