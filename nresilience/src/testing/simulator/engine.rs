//! Running a scenario: real calls, on a paused clock, to the modelled server.

use std::cell::RefCell;
use std::future::pending;
use std::panic::resume_unwind;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;
use std::{future, thread};

use fastrand::Rng;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::runtime::Builder;
use tokio::task::coop::unconstrained;
use tokio::time::{Instant, sleep_until};

use super::dependency::exponential;
use super::server::Server;
use super::{Client, Load, Scenario, Simulation};
use crate::sync::lock;
use crate::testing::{Sandbox, ScriptError};
use crate::{Criticality, EventKind, StopReason};

/// How long the run goes on for calls that began in time. It bounds a policy
/// that has no deadline.
const OVERTIME: Duration = Duration::from_secs(300);

/// On a thread of its own, because the caller's may be driving a runtime.
pub(super) fn run(scenario: &Scenario, client: &Client<'_>) -> Simulation {
    let work = || {
        let runtime = Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build();
        let runtime = runtime.expect("a runtime without I/O or threads always builds");
        runtime.block_on(unconstrained(simulate(scenario, client)))
    };
    thread::scope(|scope| scope.spawn(work).join()).unwrap_or_else(|panic| resume_unwind(panic))
}

async fn simulate(scenario: &Scenario, client: &Client<'_>) -> Simulation {
    let mut random = Rng::with_seed(scenario.seed);
    let sandbox = Sandbox::start().seed(random.u64(..));
    let engine = Engine {
        client,
        began: Instant::now(),
        duration: scenario.duration,
        server: RefCell::new(Server::new(scenario)),
        simulation: RefCell::new(Simulation::new(scenario, &client.label)),
    };

    let (switches, began) = (Arc::new(Mutex::new(Vec::new())), engine.began);
    let heard = switches.clone();
    sandbox.state.listen(move |event| match event.kind() {
        EventKind::BreakerOpened { .. } => lock(&heard).push((began.elapsed(), true)),
        EventKind::BreakerClosed { .. } => lock(&heard).push((began.elapsed(), false)),
        _ => {}
    });

    let source = |load| Source::new(load, random.fork());
    engine
        .offer(scenario.loads.iter().map(source).collect())
        .await;
    let mut simulation = engine.simulation.into_inner();
    simulation.conclude(&lock(&switches));
    simulation
}

struct Engine<'a> {
    client: &'a Client<'a>,
    began: Instant,
    duration: Duration,
    server: RefCell<Server<'a>>,
    simulation: RefCell<Simulation>,
}

impl Engine<'_> {
    /// Makes calls until those that began in time have ended. The load goes on
    /// meanwhile, uncounted, or the last calls would find an idle dependency.
    async fn offer(&self, mut sources: Vec<Source>) {
        let (mut calls, mut unfinished) = (FuturesUnordered::new(), 0_u64);
        let mut timer = pin!(sleep_until(self.began));
        let cut = self.duration + OVERTIME;
        future::poll_fn(|cx| {
            loop {
                // Answers first, so that permits are back before new calls ask for them.
                while let Poll::Ready(Some(counted)) = calls.poll_next_unpin(cx) {
                    unfinished -= u64::from(counted);
                }
                let now = self.began.elapsed();
                if now >= cut || (now >= self.duration && unfinished == 0) {
                    return Poll::Ready(());
                }
                if timer.as_mut().poll(cx).is_pending() {
                    return Poll::Pending;
                }
                let mut next = if now < self.duration {
                    self.duration
                } else {
                    cut
                };
                while let Some(source) = earliest(&mut sources) {
                    if source.next > now {
                        next = next.min(source.next);
                        break;
                    }
                    unfinished += u64::from(now < self.duration);
                    calls.push(self.call(now, source.level, source.take()));
                }
                timer.as_mut().reset(self.began + next);
            }
        })
        .await;
    }

    /// Says whether the call counted.
    async fn call(&self, began: Duration, level: Criticality, luck: Rng) -> bool {
        let counted = began < self.duration;
        let mut entry = counted.then(|| Entry {
            engine: self,
            began,
            level,
            reason: None,
        });
        let (client, luck) = (self.client, RefCell::new(luck));
        let call = client.policy.run(|| self.attempt(&luck, counted));
        let call = call.admit(|| (client.admit)());
        let result = match client.limiter {
            Some(limiter) => level.scope(call.limit(limiter)).await,
            None => level.scope(call).await,
        };
        if let Some(entry) = &mut entry {
            entry.reason =
                Some(result.map_or_else(|failure| failure.reason(), |()| StopReason::Succeeded));
        }
        counted
    }

    async fn attempt(&self, luck: &RefCell<Rng>, counted: bool) -> Result<(), ScriptError> {
        let now = self.began.elapsed();
        self.simulation.borrow_mut().count_attempt(now, counted);
        let answer = (self.server.borrow_mut()).receive(now.as_secs_f64(), &mut luck.borrow_mut());
        let horizon = (self.duration + OVERTIME).as_secs_f64();
        let Some(answer) = answer.filter(|answer| answer.at <= horizon) else {
            return pending().await;
        };
        // Timers tick in milliseconds. Rounding up, as they do, would add half of one to the mean.
        sleep_until(self.began + Duration::from_millis((answer.at * 1e3).round() as u64)).await;
        match answer.verdict.is_ok() {
            true => Ok(()),
            false => Err(ScriptError::Scripted(answer.verdict)),
        }
    }
}

/// Counts a call when it ends, or when the end of the overtime drops it.
struct Entry<'a, 'b> {
    engine: &'a Engine<'b>,
    began: Duration,
    level: Criticality,
    reason: Option<StopReason>,
}

impl Drop for Entry<'_, '_> {
    fn drop(&mut self) {
        let latency = self.engine.began.elapsed().saturating_sub(self.began);
        let mut simulation = self.engine.simulation.borrow_mut();
        simulation.count_call(self.began, self.level, self.reason, latency);
    }
}

/// The arrivals of one load: a Poisson process.
struct Source {
    level: Criticality,
    rate: f64,
    /// The next arrival in seconds, and as the clock will see it.
    exact: f64,
    next: Duration,
    ends: Duration,
    random: Rng,
}

/// By exact time, or one load would always be first within a millisecond.
fn earliest(sources: &mut [Source]) -> Option<&mut Source> {
    let running = sources
        .iter_mut()
        .filter(|source| source.next < source.ends);
    running.min_by(|one, other| one.exact.total_cmp(&other.exact))
}

impl Source {
    fn new(load: &Load, random: Rng) -> Self {
        let span = load.during.clone().unwrap_or(Duration::ZERO..Duration::MAX);
        let mut source = Self {
            level: load.criticality,
            rate: load.rate,
            exact: span.start.as_secs_f64(),
            next: span.start,
            ends: span.end,
            random,
        };
        source.take();
        source
    }

    /// Moves on, and gives the luck of the call that has arrived.
    fn take(&mut self) -> Rng {
        self.exact += exponential(&mut self.random) / self.rate;
        self.next = Duration::from_millis((self.exact * 1e3) as u64);
        self.random.fork()
    }
}
