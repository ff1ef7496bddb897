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
    /// Runs its children as the body of a call, in the way that its [`Form`] says.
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
    /// Polls its child for a time, then leaves it unpolled for a time, and then goes on with it.
    SetAside { after: Duration, length: Duration },
    /// Ignores its child's error.
    IgnoreError,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Call {
    pub(crate) policy: usize,
    pub(crate) limiter: Option<usize>,
    pub(crate) extra: Option<Extra>,
    pub(crate) form: Form,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Form {
    /// Its one child is its body.
    Plain,
    /// It runs its children in turn, and reports progress after each. A retry skips those.
    Staged,
    /// Each child is a target. Failovers under one policy share the breaker of each position.
    Failover,
    /// Its first child opens a stream, and each of the others fetches an item. The consumer
    /// pauses after each item.
    Stream { resumes: bool, pause: Duration },
}

pub(crate) const MOST_TARGETS: usize = 3;

impl Call {
    pub(crate) fn is_stream(self) -> bool {
        matches!(self.form, Form::Stream { .. })
    }

    pub(crate) fn fails_over(self) -> bool {
        self.form == Form::Failover
    }

    /// Whether a retry goes on from its latest progress.
    pub(crate) fn resumes(self) -> bool {
        matches!(self.form, Form::Staged | Form::Stream { resumes: true, .. })
    }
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
pub(crate) enum Preset {
    Default,
    Http,
    Batch,
    Forever,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct PolicySettings {
    pub(crate) preset: Preset,
    pub(crate) attempts: u32,
    pub(crate) repeatable: Repeatable,
    pub(crate) budget: bool,
    /// How many copies may race, where 1 is no hedging.
    pub(crate) copies: u32,
    /// A written attempt timeout. The deadline is then three times as long, unless the preset
    /// is one for long work.
    pub(crate) timeout: Option<Duration>,
    pub(crate) ambient_deadline: bool,
    /// `on_rejection = "wait"`.
    pub(crate) waits: bool,
    pub(crate) reset_after: Option<Duration>,
    pub(crate) max_pushback: Option<Duration>,
    pub(crate) idle_timeout: Option<Duration>,
}

impl PolicySettings {
    pub(crate) const HTTP: Self = Self {
        preset: Preset::Http,
        attempts: 3,
        repeatable: Repeatable::Always,
        budget: true,
        copies: 1,
        timeout: None,
        ambient_deadline: false,
        waits: false,
        reset_after: None,
        max_pushback: None,
        idle_timeout: None,
    };

    pub(crate) fn has_breaker(&self) -> bool {
        matches!(self.preset, Preset::Http | Preset::Batch)
    }

    pub(crate) fn attempt_timeout(&self) -> Duration {
        self.timeout.unwrap_or(match self.preset {
            Preset::Default | Preset::Http => secs(10),
            Preset::Batch => secs(60),
            Preset::Forever => Duration::MAX,
        })
    }

    pub(crate) fn deadline(&self) -> Duration {
        match self.preset {
            Preset::Default | Preset::Http => self.attempt_timeout() * 3,
            Preset::Batch => secs(3600),
            Preset::Forever => Duration::MAX,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct LimiterSettings {
    pub(crate) limit: Limit,
    pub(crate) queue: Option<u32>,
    /// Whether the requests are spread over [`KEYS`] keys, each with a limit of its own.
    pub(crate) per_key: bool,
    /// If so, a call reserves two permits, and a body that succeeds settles for this many.
    pub(crate) settles: Option<u32>,
}

pub(crate) const KEYS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Limit {
    Concurrency(u32),
    PerSecond(u32),
    AdaptiveConcurrency,
    AdaptiveRate,
}

/// A limit, or a length of a queue, that no traffic reaches.
pub(crate) const AMPLE: u32 = 100_000;

impl LimiterSettings {
    pub(crate) fn new(limit: Limit, queue: Option<u32>) -> Self {
        Self {
            limit,
            queue,
            per_key: false,
            settles: None,
        }
    }

    pub(crate) fn is_ample(&self) -> bool {
        matches!(
            self.limit,
            Limit::Concurrency(AMPLE) | Limit::PerSecond(AMPLE)
        )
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

    pub(crate) fn waits(&self, call: Call) -> bool {
        self.policies[call.policy].waits
    }

    /// The step with this id.
    pub(crate) fn step(&self, id: usize) -> &Step {
        let mut steps = self.program.steps().into_iter();
        steps.find(|step| step.id == id).unwrap()
    }

    /// The longest that any of the program leaves the step with this id unpolled.
    pub(crate) fn unpolled(&self, id: usize) -> Duration {
        let around = self.program.steps().into_iter();
        let around = around.filter(|step| step.steps().iter().any(|inner| inner.id == id));
        let lengths = around.map(|step| match step.kind {
            Kind::SetAside { length, .. } => length,
            _ => Duration::ZERO,
        });
        lengths.sum()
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
            Kind::Call(call) => {
                ms(100)
                    + match call.form {
                        Form::Plain | Form::Staged => children.sum(),
                        Form::Failover => children.max().unwrap_or_default(),
                        Form::Stream { pause, .. } => children.map(|child| child + pause).sum(),
                    }
            }
            Kind::SetAside { length, .. } => length + children.sum::<Duration>(),
            Kind::Spawn { delay, .. } => delay + children.sum::<Duration>(),
            Kind::Sequence | Kind::Buffered(_) => children.sum(),
            _ => children.max().unwrap_or_default(),
        }
    }
}
