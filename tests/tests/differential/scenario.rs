//! A program, the policies and limiters that it uses, its dependencies and its traffic.

use std::sync::Arc;
use std::time::Duration;

use nresilience_tests::{ms, secs};

use crate::dependency::Dependency;

#[derive(Clone, Debug)]
pub(crate) struct Scenario {
    pub(crate) seed: u64,
    /// What each request runs.
    pub(crate) program: Arc<Step>,
    pub(crate) policies: Vec<PolicySettings>,
    pub(crate) limiters: Vec<LimiterSettings>,
    pub(crate) dependencies: Vec<Dependency>,
    /// The number of each request, and when it arrives.
    pub(crate) traffic: Vec<(usize, Duration)>,
}

/// A part of a program. Each gives `Ok(())` or an error.
#[derive(Clone, Debug)]
pub(crate) struct Step {
    /// Unique in its program, and unchanged by shrinking.
    pub(crate) id: usize,
    pub(crate) kind: Kind,
    pub(crate) children: Vec<Arc<Step>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    /// Sends one message to this dependency. It has no children.
    Send(usize),
    /// Runs its child as the body of a call.
    Call(Call),
    /// Runs its children in turn, up to the first error.
    Sequence,
    /// Runs its children at once, each to its end.
    Join,
    /// Runs its children at once, and drops the rest at the first error.
    TryJoin,
    /// Gives the first result of its children, and drops the rest.
    Select,
    /// Runs its children in a stream, this many at a time.
    Buffered(usize),
    /// Runs its child in a task spawned with `inherit`, after a delay.
    Spawn { delay: Duration, awaited: bool },
    /// Drops its child after this long, and goes on without it.
    DropAfter(Duration),
    /// Ignores its child's error.
    IgnoreError,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Call {
    pub(crate) policy: usize,
    pub(crate) limiter: Option<usize>,
    pub(crate) extra: Option<Extra>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Extra {
    /// The call overrides its policy's `repeatable`.
    Repeatable(Repeatable),
    /// The call has a `fallback` that succeeds.
    Fallback,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Repeatable {
    Always,
    IfUnsent,
    Never,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct PolicySettings {
    pub(crate) attempts: u32,
    pub(crate) repeatable: Repeatable,
    /// The `"http"` preset, with its default breaker, or else the default preset.
    pub(crate) breaker: bool,
    pub(crate) budget: bool,
    /// How many copies may race, where 1 is no hedging.
    pub(crate) copies: u32,
    /// A written attempt timeout. The deadline is then three times as long.
    pub(crate) timeout: Option<Duration>,
    pub(crate) ambient_deadline: bool,
}

impl PolicySettings {
    pub(crate) const HTTP: Self = Self {
        attempts: 3,
        repeatable: Repeatable::Always,
        breaker: true,
        budget: true,
        copies: 1,
        timeout: None,
        ambient_deadline: false,
    };

    pub(crate) fn deadline(&self) -> Duration {
        self.timeout.map_or(secs(30), |timeout| timeout * 3)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct LimiterSettings {
    pub(crate) limit: Limit,
    pub(crate) queue: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Limit {
    Concurrency(u32),
    PerSecond(u32),
}

/// A limit, or a length of a queue, that no traffic reaches.
pub(crate) const AMPLE: u32 = 100_000;

impl LimiterSettings {
    pub(crate) fn is_ample(&self) -> bool {
        let (Limit::Concurrency(limit) | Limit::PerSecond(limit)) = self.limit;
        limit == AMPLE
    }
}

impl Scenario {
    pub(crate) fn repeatable(&self, call: Call) -> Repeatable {
        match call.extra {
            Some(Extra::Repeatable(repeatable)) => repeatable,
            _ => self.policies[call.policy].repeatable,
        }
    }

    pub(crate) fn is_hedged(&self, call: Call) -> bool {
        self.policies[call.policy].copies > 1
    }

    /// Whether its limiter may refuse the call, or make it wait.
    pub(crate) fn is_limited(&self, call: Call) -> bool {
        (call.limiter).is_some_and(|limiter| !self.limiters[limiter].is_ample())
    }
}

impl Step {
    /// This step and all those in it.
    pub(crate) fn steps(&self) -> Vec<&Step> {
        let below = self.children.iter().flat_map(|child| child.steps());
        [self].into_iter().chain(below).collect()
    }

    pub(crate) fn calls(&self) -> impl Iterator<Item = Call> {
        self.steps().into_iter().filter_map(|step| match step.kind {
            Kind::Call(call) => Some(call),
            _ => None,
        })
    }

    pub(crate) fn has(&self, test: impl Fn(Kind) -> bool) -> bool {
        self.steps().iter().any(|step| test(step.kind))
    }

    /// The longest that it takes when nothing fails, with a rejection's pause for each call.
    pub(crate) fn longest(&self, dependencies: &[Dependency]) -> Duration {
        let children = (self.children.iter()).map(|child| child.longest(dependencies));
        match self.kind {
            Kind::Send(dependency) => dependencies[dependency].slowest(),
            Kind::Call(_) => ms(100) + children.sum::<Duration>(),
            Kind::Spawn { delay, .. } => delay + children.sum::<Duration>(),
            Kind::Sequence | Kind::Buffered(_) => children.sum(),
            _ => children.max().unwrap_or_default(),
        }
    }
}
