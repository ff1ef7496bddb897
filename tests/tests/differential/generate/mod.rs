//! Makes a scenario from a seed.

mod long_work;

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use nresilience_tests::{ms, secs};

use crate::dependency::{Condition, Dependency, HEALTHY, Reply};
use crate::scenario::{
    AMPLE, Call, Extra, Form, Kind, Limit, LimiterSettings, PolicySettings, Preset, Repeatable,
    Scenario, Step,
};

/// How many requests come while all is well, so that hedges have their estimates.
const WARM_UP: usize = 25;
/// How many come during the incident.
const INCIDENT: usize = 120;
/// How many follow at the same pace, and then again slowly, to outlast any break.
const AFTER: usize = 25;

/// What a program is made of.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Work {
    /// Plain calls, which fail when they are rejected.
    Short,
    /// Those, and calls that wait, make progress, fail over or stream.
    Long,
}

pub(crate) fn scenario(work: Work, seed: u64) -> Scenario {
    let mut generator = Generator {
        work,
        seed,
        rng: Rng::with_seed(seed),
        steps: 0,
        mix: Mix::default(),
        long: long_work::Mix::default(),
        policies: Vec::new(),
        limiters: Vec::new(),
        dependencies: Vec::new(),
    };
    let (program, traffic) = match work == Work::Short && generator.one_in(12) {
        true => generator.overload(),
        false => generator.incident(),
    };
    Scenario {
        seed,
        program,
        policies: generator.policies,
        limiters: generator.limiters,
        dependencies: generator.dependencies,
        traffic: traffic.into_iter().enumerate().collect(),
    }
}

struct Generator {
    work: Work,
    seed: u64,
    rng: Rng,
    steps: usize,
    mix: Mix,
    long: long_work::Mix,
    policies: Vec<PolicySettings>,
    limiters: Vec<LimiterSettings>,
    dependencies: Vec<Dependency>,
}

/// The shares of a program's calls that have each trait. They differ between programs, so
/// that some have a trait often enough for it to meet itself and the others.
#[derive(Default)]
struct Mix {
    shared_policy: f64,
    hedged: f64,
    unrepeatable: f64,
}

impl Generator {
    fn one_in(&mut self, odds: u32) -> bool {
        self.rng.u32(..odds) == 0
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    /// Any program, whose dependencies go through an incident and recover.
    fn incident(&mut self) -> (Arc<Step>, Vec<Duration>) {
        self.long = self.long_mix();
        let gap = self.pick(&[15, 40, 70, 100, 250]);
        let (regular, mut now) = (self.rng.bool(), Duration::ZERO);
        let traffic: Vec<_> = (0..WARM_UP + INCIDENT + 2 * AFTER)
            .map(|number| {
                now += ms(match number < WARM_UP + INCIDENT + AFTER {
                    true if regular => gap,
                    true => gap * self.rng.u64(0..=2),
                    false => 500,
                });
                now
            })
            .collect();
        for _ in 0..self.pick(&[1, 1, 2, 2, 3]) {
            // Some always take longer than a rejection, which then wins each race with them.
            let is_slow = self.one_in(4);
            let dependency = Dependency {
                latency: ms(self.pick(if is_slow { &[150] } else { &[1, 5, 20, 40] })),
                varies: !is_slow && !self.one_in(8),
                timeline: self.timeline(traffic[WARM_UP], traffic[WARM_UP + INCIDENT]),
            };
            self.dependencies.push(dependency);
        }
        if self.one_in(3) {
            self.limiters = (0..self.rng.u8(1..=2)).map(|_| self.limiter()).collect();
        }
        self.mix = Mix {
            shared_policy: self.pick(&[0.0, 0.3, 1.0]),
            hedged: self.pick(&[0.0, 0.2, 0.8]),
            unrepeatable: self.pick(&[0.0, 0.1, 0.35]),
        };
        // A body that is slow enough to time out is a dependency that fails. So every
        // attempt timeout is over twice as long as the program takes when nothing fails.
        let (program, longest) = loop {
            self.policies.clear();
            let size = self.rng.u32(1..=9);
            let program = self.step(size);
            let longest = program.longest(&self.dependencies);
            if longest < secs(4) {
                break (program, longest);
            }
        };
        // Few incidents outlast a preset's timeout.
        let mut timelines = self.dependencies.iter().flat_map(|each| &each.timeline);
        let hangs = timelines.any(|&(_, condition)| condition == Condition::Hanging);
        for index in 0..self.policies.len() {
            let timeout = (longest * 2 + ms(10)) * self.pick(&[1, 1, 2]);
            let is_written = !self.one_in(if hangs { 5 } else { 2 });
            self.policies[index].timeout = is_written.then_some(timeout);
            if self.work == Work::Long {
                self.add_long_settings(index, timeout);
            }
        }
        (program, traffic)
    }

    fn timeline(&mut self, from: Duration, to: Duration) -> Vec<(Duration, Condition)> {
        if self.one_in(5) {
            return Vec::new();
        }
        let mut timeline = vec![(from, self.condition())];
        if self.one_in(4) {
            let change = from + (to - from) * self.rng.u32(1..4) / 4;
            timeline.push((ms(change.as_millis() as u64), self.condition()));
        }
        let (not_found, errors) = (self.pick(&[0.0, 0.0, 0.3, 1.0]), 0.0);
        timeline.push((to, Condition::Up { not_found, errors }));
        timeline
    }

    fn condition(&mut self) -> Condition {
        if self.work == Work::Long && (self.long.writes || self.one_in(3)) {
            return self.unsteady_condition();
        }
        match self.rng.u8(..13) {
            0 => HEALTHY,
            1..4 => Condition::Up {
                not_found: self.pick(&[0.0, 0.5, 1.0, 1.0]),
                errors: self.pick(&[0.0, 0.005, 0.05, 0.2, 0.4]),
            },
            4..7 => Condition::Down(Reply::Reset),
            7..9 => Condition::Down(Reply::ConnectFailed),
            9 => Condition::Down(Reply::Throttled {
                pushback: self.pick(&[None, Some(ms(50)), Some(secs(2))]),
                unsent: self.rng.bool(),
            }),
            _ => Condition::Hanging,
        }
    }

    fn limiter(&mut self) -> LimiterSettings {
        let limit = match self.rng.bool() {
            true => Limit::Concurrency(self.pick(&[1, 3, 10, AMPLE])),
            false => Limit::PerSecond(self.pick(&[5, 20, 100, AMPLE])),
        };
        let queue = self.pick(&[None, None, Some(3), Some(AMPLE)]);
        let limiter = LimiterSettings::new(limit, queue);
        match self.work {
            Work::Short => limiter,
            Work::Long => self.vary_limiter(limiter),
        }
    }

    fn node(&mut self, kind: Kind, children: Vec<Arc<Step>>) -> Arc<Step> {
        self.steps += 1;
        let id = self.steps;
        Arc::new(Step { id, kind, children })
    }

    fn send(&mut self) -> Arc<Step> {
        let dependency = self.rng.usize(..self.dependencies.len());
        self.node(Kind::Send(dependency), Vec::new())
    }

    /// A step of about `size` parts.
    fn step(&mut self, size: u32) -> Arc<Step> {
        if self.work == Work::Long
            && let Some(step) = self.long_step(size)
        {
            return step;
        }
        if size <= 1 {
            let send = self.send();
            if self.one_in(6) {
                return send;
            }
            let call = self.call(true);
            return self.node(Kind::Call(call), vec![send]);
        }
        // Most programs are a call at the top, since that is what can repeat the rest.
        let top = self.policies.is_empty() && self.rng.bool();
        let (kind, children) = match if top { 0 } else { self.rng.u8(..20) } {
            0..5 => (Kind::Call(self.call(false)), 1),
            5..8 => (Kind::Sequence, self.rng.u32(2..=3)),
            8..10 => (Kind::Join, self.rng.u32(2..=3)),
            10..12 => (Kind::TryJoin, self.rng.u32(2..=3)),
            12 => (Kind::Select, 2),
            13 => (Kind::Buffered(self.rng.usize(1..=2)), 3),
            14..17 => {
                let delay = ms(self.pick(&[0, 0, 5, 60, 400, 1500]));
                let awaited = self.rng.bool();
                (Kind::Spawn { delay, awaited }, 1)
            }
            17 => (Kind::DropAfter(ms(self.pick(&[0, 3, 30, 150, 700]))), 1),
            _ => (Kind::IgnoreError, 1),
        };
        let children = (0..children).map(|_| self.step((size - 1).div_ceil(children)));
        let children = children.collect();
        self.node(kind, children)
    }

    /// A call under a new policy, or under one that another call uses.
    fn call(&mut self, innermost: bool) -> Call {
        let unrepeatable = match (self.long.writes, innermost) {
            (true, true) => 0.5,
            (true, false) => 0.0,
            (false, true) => self.mix.unrepeatable,
            (false, false) => self.mix.unrepeatable * 0.3,
        };
        let policy = match !self.policies.is_empty() && self.rng.f64() < self.mix.shared_policy {
            true => self.rng.usize(..self.policies.len()),
            false => {
                let policy = self.policy(unrepeatable);
                self.policies.push(policy);
                self.policies.len() - 1
            }
        };
        // A call that holds the permit which a call inside it needs could wait without end.
        let may_hold = innermost || !self.long.presets;
        let limited = !self.limiters.is_empty() && self.rng.bool() && may_hold;
        let extra = match self.one_in(10) {
            true => Some(Extra::Fallback),
            false => self.unrepeatable(unrepeatable).map(Extra::Repeatable),
        };
        Call {
            policy,
            limiter: limited.then(|| self.rng.usize(..self.limiters.len())),
            extra,
            form: Form::Plain,
        }
    }

    fn unrepeatable(&mut self, share: f64) -> Option<Repeatable> {
        (self.rng.f64() < share).then(|| self.pick(&[Repeatable::Never, Repeatable::IfUnsent]))
    }

    fn policy(&mut self, unrepeatable: f64) -> PolicySettings {
        let attempts = self.pick(&[1, 2, 3, 3, 3, 3, 4]);
        let repeatable = self.unrepeatable(unrepeatable);
        let hedged = attempts > 1 && repeatable.is_none() && self.rng.f64() < self.mix.hedged;
        PolicySettings {
            attempts,
            repeatable: repeatable.unwrap_or(Repeatable::Always),
            preset: if self.one_in(4) {
                Preset::Default
            } else {
                Preset::Http
            },
            budget: !self.one_in(3),
            copies: if hedged { self.rng.u32(2..=3) } else { 1 },
            ..PolicySettings::HTTP
        }
    }

    /// A healthy dependency behind a long queue, at two to four times its capacity for
    /// four deadlines.
    fn overload(&mut self) -> (Arc<Step>, Vec<Duration>) {
        const REQUESTS: u32 = 240;
        let timeout = self.pick(&[None, None, Some(secs(2)), Some(secs(5))]);
        let policy = PolicySettings {
            timeout,
            ..self.policy(0.25)
        };
        self.policies = vec![policy, PolicySettings::HTTP];
        self.policies[1].timeout = timeout;
        let gap = policy.deadline() * 4 / REQUESTS;
        let (load, permits) = (self.rng.u32(2..=4), self.rng.u32(1..=2));
        let (limit, latency) = match timeout.is_some() && self.one_in(3) {
            true => (
                Limit::PerSecond(1000 / (gap * load).as_millis() as u32),
                gap,
            ),
            false => (Limit::Concurrency(permits), gap * load * permits),
        };
        self.limiters.push(LimiterSettings::new(limit, Some(AMPLE)));
        self.dependencies.push(Dependency {
            latency,
            varies: false,
            timeline: Vec::new(),
        });
        let call = |policy, limiter| {
            Kind::Call(Call {
                policy,
                limiter,
                extra: None,
                form: Form::Plain,
            })
        };
        let queued = |this: &mut Self| {
            let send = this.node(Kind::Send(0), Vec::new());
            this.node(call(0, Some(0)), vec![send])
        };
        let mut program = queued(self);
        let (delay, awaited) = (Duration::ZERO, self.rng.bool());
        program = match self.rng.u8(..5) {
            0 => self.node(Kind::Spawn { delay, awaited }, vec![program]),
            1 => {
                let (kind, other) = (self.pick(&[Kind::Join, Kind::Buffered(2)]), queued(self));
                self.node(kind, vec![program, other])
            }
            _ => program,
        };
        if self.one_in(3) {
            program = self.node(call(1, None), vec![program]);
            // A written timeout always holds, and a queue sees it only with this setting.
            self.policies[0].ambient_deadline = timeout.is_some();
        }
        (program, (0..REQUESTS).map(|number| gap * number).collect())
    }
}
