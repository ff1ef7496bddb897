//! Readings of policies and limiters.

use std::time::Duration;

use crate::policy::Plan;
use crate::{BreakerState, Limiter, Policy, PolicyStatus, time};

/// How many keys a report names.
const MOST_TROUBLED: usize = 20;

/// The state of every listed policy and limiter, from [`report`](super::report()).
///
/// With the `serde` feature it serialises. A duration is then a number of
/// seconds, under a name that ends in `_seconds`.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Health {
    /// In order of name.
    pub policies: Vec<PolicyHealth>,
    /// In order of name.
    pub limiters: Vec<LimiterHealth>,
}

impl Health {
    /// The first policy of this name.
    pub fn policy(&self, name: &str) -> Option<&PolicyHealth> {
        self.policies.iter().find(|policy| policy.name == name)
    }

    /// The first limiter of this name.
    pub fn limiter(&self, name: &str) -> Option<&LimiterHealth> {
        self.limiters.iter().find(|limiter| limiter.name == name)
    }
}

/// The state of one policy. Where it keeps state for each key or host, each
/// reading is that of the worst.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct PolicyHealth {
    /// Its name.
    pub name: String,
    /// The state of its breaker, if it has one.
    pub breaker: Option<BreakerState>,
    /// The rest of the break, while the breaker is open.
    #[cfg_attr(
        feature = "serde",
        serde(rename = "break_left_seconds", serialize_with = "seconds")
    )]
    pub break_left: Option<Duration>,
    /// The share of its retry budget that is spent, from 0 to 1, if it has one.
    pub budget_used: Option<f64>,
    /// The latency of its successful attempts. Only a policy with a hedge, a
    /// ceiling or a `latency_multiple` measures it, and only from 20 attempts.
    pub latency: Option<Latency>,
    /// Its keys or hosts, if it holds state for any.
    pub keys: Option<Keys>,
    /// Each `key = value` that a configuration overrides.
    pub overrides: Vec<String>,
}

/// Quantiles of latency, each at most an eighth above the true one.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Latency {
    /// The median.
    #[cfg_attr(
        feature = "serde",
        serde(rename = "p50_seconds", serialize_with = "seconds")
    )]
    pub p50: Duration,
    /// The 95th percentile.
    #[cfg_attr(
        feature = "serde",
        serde(rename = "p95_seconds", serialize_with = "seconds")
    )]
    pub p95: Duration,
    /// The 99th percentile.
    #[cfg_attr(
        feature = "serde",
        serde(rename = "p99_seconds", serialize_with = "seconds")
    )]
    pub p99: Duration,
}

/// The keys or hosts of a policy.
#[derive(Clone, Debug, Eq, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Keys {
    /// How many it holds state for.
    pub count: usize,
    /// How many of them have a breaker that is not closed.
    pub not_closed: usize,
    /// Up to 20 of those, the worst first.
    pub troubled: Vec<TroubledKey>,
}

/// A key or host whose breaker is not closed.
#[derive(Clone, Debug, Eq, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct TroubledKey {
    /// The host and port. The value of a `key` is never kept, so it has none.
    pub host: Option<String>,
    /// The state of its breaker.
    pub breaker: BreakerState,
    /// The rest of the break, while the breaker is open.
    #[cfg_attr(
        feature = "serde",
        serde(rename = "break_left_seconds", serialize_with = "seconds")
    )]
    pub break_left: Option<Duration>,
}

/// The state of one limiter.
#[derive(Clone, Debug, Eq, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[non_exhaustive]
pub struct LimiterHealth {
    /// Its [name](Limiter::name).
    pub name: String,
    /// As [`Limiter::limit`].
    pub limit: u32,
    /// As [`Limiter::in_use`].
    pub in_use: u32,
    /// As [`Limiter::queued`].
    pub queued: u32,
    /// As [`Limiter::keys`].
    #[cfg_attr(feature = "serde", serde(skip_serializing_if = "Option::is_none"))]
    pub keys: Option<usize>,
    /// Each `key = value` that a configuration overrides.
    #[cfg_attr(feature = "serde", serde(skip_serializing_if = "Vec::is_empty"))]
    pub overrides: Vec<String>,
}

impl LimiterHealth {
    pub(super) fn of(limiter: &Limiter) -> Self {
        let status = limiter.status();
        Self {
            name: limiter.title().into(),
            limit: status.limit(),
            in_use: status.in_use(),
            queued: status.queued(),
            keys: limiter.keys(),
            overrides: limiter.configured().entries(),
        }
    }
}

fn severity(state: BreakerState) -> Option<usize> {
    let mut states = BreakerState::BY_SEVERITY.iter();
    states.position(|&other| other == state)
}

impl PolicyHealth {
    pub(super) fn of(policy: &Policy) -> Self {
        let mut health = Self {
            name: policy.name().into(),
            breaker: None,
            break_left: None,
            budget_used: None,
            latency: None,
            keys: None,
            overrides: policy.settings().entries().to_vec(),
        };
        let mut is_key = false;
        policy.each_state(|plan| {
            let status = PolicyStatus::of(plan);
            health.take_the_worse(&status, Latency::of(plan));
            if std::mem::replace(&mut is_key, true) {
                let keys = health.keys.get_or_insert(Keys {
                    count: 0,
                    not_closed: 0,
                    troubled: Vec::new(),
                });
                keys.add(plan.state().label.as_deref(), &status);
            }
        });
        if let Some(Keys { troubled, .. }) = &mut health.keys {
            troubled.sort_by(|a, b| {
                (severity(b.breaker).cmp(&severity(a.breaker))).then_with(|| a.host.cmp(&b.host))
            });
            troubled.truncate(MOST_TROUBLED);
        }
        health
    }

    fn take_the_worse(&mut self, status: &PolicyStatus, latency: Option<Latency>) {
        if status.breaker().and_then(severity) > self.breaker.and_then(severity) {
            self.breaker = status.breaker();
        }
        self.break_left = self.break_left.max(status.break_left());
        if status.budget_used() > self.budget_used {
            self.budget_used = status.budget_used();
        }
        if latency.map(|new| new.p95) > self.latency.map(|old| old.p95) {
            self.latency = latency;
        }
    }
}

impl Keys {
    fn add(&mut self, host: Option<&str>, status: &PolicyStatus) {
        self.count += 1;
        if let Some(breaker) = (status.breaker()).filter(|&state| state != BreakerState::Closed) {
            self.not_closed += 1;
            self.troubled.push(TroubledKey {
                host: host.map(Into::into),
                breaker,
                break_left: status.break_left(),
            });
        }
    }
}

impl Latency {
    fn of(plan: &Plan<'_>) -> Option<Self> {
        let [p50, p95, p99] = plan.latency_at([0.5, 0.95, 0.99], time::now());
        Some(Self {
            p50: p50?,
            p95: p95?,
            p99: p99?,
        })
    }
}

#[cfg(feature = "serde")]
fn seconds<D, S>(duration: &D, serializer: S) -> Result<S::Ok, S::Error>
where
    D: Copy + Into<Option<Duration>>,
    S: serde::Serializer,
{
    let seconds = (*duration).into().map(|duration| duration.as_secs_f64());
    serde::Serialize::serialize(&seconds, serializer)
}

/// As it is displayed.
#[cfg(feature = "serde")]
impl serde::Serialize for BreakerState {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}
