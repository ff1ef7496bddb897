//! Running a graph: real calls, on a paused clock, between modelled servers.
//!
//! Each call at an entry, and each request that makes calls, is a task. The tasks borrow
//! the policies, so they are polled here and not spawned. Each is polled in the sandbox of
//! its process, and reaches another only through a request and its answer. A service's own
//! work needs no task: it is an item on the agenda.

mod agenda;
mod arrivals;
mod ledger;
mod response;
mod server;
mod tasks;
mod workers;

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::panic::resume_unwind;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;
use std::{future, thread};

use fastrand::Rng;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::runtime::Builder;
use tokio::task::coop::unconstrained;
use tokio::time::{Instant, sleep_until};

use self::agenda::Agenda;
use self::arrivals::{Arrival, Arrivals};
use self::ledger::{BreakerLog, Ledger};
use self::server::{Replica, Request};
use super::GraphRun;
use super::topology::{Node, Role};
use super::variant::Wiring;
use crate::sandbox::{SandboxState, SimulatedTask};
use crate::sync::lock;
use crate::testing::Sandbox;

/// How long the run goes on for calls that began in time. It bounds a policy
/// that has no deadline.
const OVERTIME: Duration = Duration::from_secs(300);

/// On a thread of its own, because the caller's may be driving a runtime.
pub(super) fn run(wiring: &Wiring<'_>, seed: u64) -> GraphRun {
    let work = || {
        let runtime = Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build();
        let runtime = runtime.expect("a runtime without I/O or threads always builds");
        runtime.block_on(unconstrained(async {
            let engine = Engine::start(wiring, seed);
            engine.drive().await;
            (engine.ledger.into_inner()).conclude(wiring, seed, &engine.breakers)
        }))
    };
    thread::scope(|scope| scope.spawn(work).join()).unwrap_or_else(|panic| resume_unwind(panic))
}

/// An independent stream, which leaves `random` as it is. So choosing among processes,
/// replicas or edges does not change the arrivals, latencies and errors that a seed gives.
fn aside(random: &Rng) -> Rng {
    Rng::with_seed(!random.get_seed()).fork()
}

/// Gives `first`, and then independent streams.
fn streams(first: Rng) -> impl FnMut() -> Rng {
    let (mut others, mut first) = (aside(&first), Some(first));
    move || first.take().unwrap_or_else(|| others.fork())
}

struct Engine<'a> {
    wiring: &'a Wiring<'a>,
    began: Instant,
    /// The clock as last read. It stands still while anything is ready to run.
    now: Cell<Duration>,
    duration: Duration,
    /// By node and process.
    sandboxes: Vec<Vec<Arc<SandboxState>>>,
    /// By node and process. An entry has none.
    replicas: Vec<Vec<RefCell<Replica<'a>>>>,
    arrivals: RefCell<Arrivals>,
    /// When requests will be through with their service's own work.
    agenda: RefCell<Agenda<Request>>,
    /// What is to become a task.
    starting: RefCell<VecDeque<Job>>,
    tasks_started: Cell<u64>,
    ledger: RefCell<Ledger>,
    breakers: Arc<BreakerLog>,
}

enum Job {
    Call(Arrival),
    /// A request that is to make its calls, and the exact second at which its own work ended.
    Request(Request, f64),
}

/// One process of a node.
#[derive(Clone, Copy)]
struct Place {
    node: usize,
    process: usize,
}

impl<'a> Engine<'a> {
    fn start(wiring: &'a Wiring<'a>, seed: u64) -> Self {
        let (topology, began) = (wiring.topology, Instant::now());
        let mut random = Rng::with_seed(seed);
        let mut jitters = streams(random.fork());
        // It covers what happens outside any task, such as dropping those left at the end.
        Sandbox::start().seed(seed);

        let breakers = Arc::new(BreakerLog::new(began));
        let mut sandbox = |process: u32| {
            let (sandbox, breakers) = (SandboxState::new(), breakers.clone());
            *lock(&sandbox.jitter) = jitters();
            sandbox.listen_for_trouble(move |event| breakers.hear(process as usize, event.kind()));
            sandbox
        };
        let sandboxes = |node: &Node<'_>| (0..node.processes).map(&mut sandbox).collect();
        let sandboxes = topology.nodes.iter().map(sandboxes).collect();
        let replicas = |node: &Node<'a>| match node.role {
            Role::Entry(_) => Vec::new(),
            Role::Service(service) => (0..node.processes)
                .map(|number| Replica::new(service, number, topology.graph).into())
                .collect(),
        };
        Self {
            wiring,
            began,
            now: Cell::default(),
            duration: topology.graph.duration,
            sandboxes,
            replicas: topology.nodes.iter().map(replicas).collect(),
            arrivals: Arrivals::new(&topology.graph.entries, &mut random).into(),
            agenda: Agenda::new().into(),
            starting: RefCell::default(),
            tasks_started: Cell::new(0),
            ledger: Ledger::new(topology).into(),
            breakers,
        }
    }

    fn now(&self) -> Duration {
        self.now.get()
    }

    fn start_later(&self, job: Job) {
        self.starting.borrow_mut().push_back(job);
    }

    /// Makes calls until those that began in time have ended. The load goes on
    /// meanwhile, uncounted, or the last calls would find an idle system.
    async fn drive(&self) {
        let mut tasks = FuturesUnordered::new();
        let mut run_ready_tasks = |cx: &mut Context<'_>| loop {
            tasks.extend((self.starting.borrow_mut().drain(..)).map(|job| self.task(job)));
            let has_ended = matches!(tasks.poll_next_unpin(cx), Poll::Ready(Some(())));
            if !has_ended && self.starting.borrow().is_empty() {
                break;
            }
        };
        let mut timer = pin!(sleep_until(self.began));
        let (cut, mut next_arrival) = (self.duration + OVERTIME, Duration::ZERO);
        future::poll_fn(|cx| {
            let now = self.began.elapsed();
            self.now.set(now);
            loop {
                // Answers first, so that permits are back before new calls ask for them.
                self.finish_due_work();
                run_ready_tasks(cx);
                let next_answer = self.agenda.borrow().next();
                if next_answer <= now {
                    continue;
                }
                if now >= cut || (now >= self.duration && self.ledger.borrow().unfinished == 0) {
                    return Poll::Ready(());
                }
                if next_arrival <= now {
                    let start = |call| self.start_later(Job::Call(call));
                    next_arrival = self.arrivals.borrow_mut().take_due(now, start);
                    continue;
                }
                let end = match now < self.duration {
                    true => self.duration,
                    false => cut,
                };
                timer
                    .as_mut()
                    .reset(self.began + end.min(next_arrival).min(next_answer));
                if timer.as_mut().poll(cx).is_ready() {
                    cx.waker().wake_by_ref();
                }
                return Poll::Pending;
            }
        })
        .await;
    }

    async fn task(&self, job: Job) {
        let place = match &job {
            Job::Call(arrival) => arrival.place,
            Job::Request(request, _) => request.place,
        };
        let task = SimulatedTask {
            process: self.sandboxes[place.node][place.process].clone(),
            id: self.tasks_started.replace(self.tasks_started.get() + 1),
        };
        let mut work = pin!(async {
            match job {
                Job::Call(arrival) => self.enter(arrival).await,
                Job::Request(request, worked) => self.serve(request, worked).await,
            }
        });
        future::poll_fn(|cx| task.run(|| work.as_mut().poll(cx))).await;
    }
}
