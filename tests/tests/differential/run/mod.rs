//! Runs a scenario on a paused clock, with the library or without.

mod calls;
mod library;
mod recorder;

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, join_all, select_all, try_join_all};
use futures_util::{FutureExt, StreamExt, stream};
use nresilience::{Classify, VerdictKind, inherit};
use nresilience_tests::{Said, secs};
use tokio::runtime::Builder;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{sleep, sleep_until, timeout};

use crate::dependency::Reply;
use crate::scenario::{Kind, Scenario, Step};
use crate::trace::{Outcome, Part, Trace};
use library::Library;
use recorder::{Place, Recorder};

pub(crate) fn with_library(scenario: &Scenario) -> Trace {
    run(scenario, true)
}

/// Each call runs its body once, with no timeout and no limit.
pub(crate) fn without_library(scenario: &Scenario) -> Trace {
    run(scenario, false)
}

fn run(scenario: &Scenario, with_library: bool) -> Trace {
    // The library draws its jitter from this thread's generator.
    fastrand::seed(scenario.seed);
    let mut runtime = Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    let recorder = runtime.block_on(async {
        let recorder = Arc::new(Recorder::new());
        let library = with_library.then(|| Arc::new(Library::new(scenario, &recorder)));
        let (_alive, all_ended) = oneshot::channel();
        let runner = Arc::new(Runner {
            scenario: scenario.clone(),
            library: library.clone(),
            recorder: recorder.clone(),
            _alive,
        });
        for &(request, arrival) in &scenario.traffic {
            sleep_until(recorder.began + arrival).await;
            let place = Place {
                request,
                span: None,
            };
            runner.spawn(&scenario.program, place, Part::Request, Duration::ZERO);
        }
        drop(runner);
        if timeout(secs(7200), all_ended).await.is_err() {
            recorder.broke_down("a task never ends");
        } else if let Some(library) = library
            && let Err(leak) = library.comes_to_rest().await
        {
            recorder.broke_down(leak);
        }
        recorder
    });
    drop(runtime);
    recorder.take()
}

#[derive(Debug, thiserror::Error, Classify)]
enum Fault {
    #[error(transparent)]
    Dependency(Said),
    #[error(transparent)]
    Library(#[from] nresilience::Error),
}

type Running<'a> = BoxFuture<'a, Result<(), Fault>>;

struct Runner {
    scenario: Scenario,
    library: Option<Arc<Library>>,
    recorder: Arc<Recorder>,
    /// Dropped with the last task.
    _alive: oneshot::Sender<()>,
}

impl Runner {
    fn step<'a>(self: &'a Arc<Self>, step: &'a Step, place: Place) -> Running<'a> {
        let start = move |index: usize| self.step(&step.children[index], place);
        let children = (0..step.children.len()).map(start);
        match step.kind {
            Kind::Send(dependency) => self.send(dependency, step, place).boxed(),
            Kind::Call(call) => self.call(call, step, place).boxed(),
            Kind::Sequence => Box::pin(async move {
                for child in children {
                    child.await?;
                }
                Ok(())
            }),
            Kind::Join => join_all(children).map(first_error).boxed(),
            Kind::TryJoin => try_join_all(children).map(|all| all.map(drop)).boxed(),
            Kind::Select => select_all(children).map(|(first, ..)| first).boxed(),
            Kind::Buffered(width) => {
                let results = stream::iter(children).buffer_unordered(width);
                results.collect().map(first_error).boxed()
            }
            Kind::Spawn { delay, awaited } => Box::pin(async move {
                let task = self.spawn(&step.children[0], place, Part::Task { awaited }, delay);
                if awaited { task.await.unwrap() } else { Ok(()) }
            }),
            Kind::DropAfter(limit) => {
                Box::pin(async move { timeout(limit, start(0)).await.unwrap_or(Ok(())) })
            }
            Kind::SetAside { after, length } => Box::pin(async move {
                let mut child = start(0);
                if let Ok(result) = timeout(after, &mut child).await {
                    return result;
                }
                sleep(length).await;
                child.await
            }),
            Kind::IgnoreError => start(0).map(|_| Ok(())).boxed(),
        }
    }

    fn spawn(
        self: &Arc<Self>,
        step: &Arc<Step>,
        place: Place,
        part: Part,
        delay: Duration,
    ) -> JoinHandle<Result<(), Fault>> {
        let (this, step) = (self.clone(), step.clone());
        let task = async move {
            let work = this.record(&step, place, part, async |inside| {
                wait(delay).await;
                this.step(&step, inside).await
            });
            let result = AssertUnwindSafe(work).catch_unwind().await;
            result.unwrap_or_else(|_| {
                this.recorder.broke_down("a task panics");
                Ok(())
            })
        };
        match self.library.is_some() && part != Part::Request {
            true => tokio::spawn(inherit(task)),
            false => tokio::spawn(task),
        }
    }

    async fn send(&self, dependency: usize, step: &Step, place: Place) -> Result<(), Fault> {
        let message = self.scenario.seed << 24 | (place.request << 12 | step.id) as u64;
        let repeats = self.recorder.count_message(place.request, step.id);
        let dependency = &self.scenario.dependencies[dependency];
        let (reply, latency) = dependency.reply(self.recorder.now(), message, repeats);
        let work = async |_| {
            wait(latency).await;
            match reply {
                Reply::Ok => Ok(()),
                _ => Err(Fault::Dependency(Said(place.request, reply.verdict()))),
            }
        };
        self.record(step, place, Part::Send(reply), work).await
    }

    /// Runs `work` in a span of its own.
    async fn record<F: Future<Output = Result<(), Fault>>>(
        &self,
        step: &Step,
        place: Place,
        part: Part,
        work: impl FnOnce(Place) -> F,
    ) -> Result<(), Fault> {
        let mut span = self.recorder.open(place, step.id, part);
        let result = work(span.inside).await;
        span.outcome = result.as_ref().map_or_else(outcome, |()| Outcome::Ok);
        result
    }
}

/// Unlike `sleep`, it is ready at its first poll if there is nothing to wait for.
async fn wait(duration: Duration) {
    if !duration.is_zero() {
        sleep(duration).await;
    }
}

fn first_error(results: Vec<Result<(), Fault>>) -> Result<(), Fault> {
    results.into_iter().collect()
}

fn outcome(fault: &Fault) -> Outcome {
    match (fault.verdict().kind(), fault) {
        (VerdictKind::Transient, Fault::Dependency(_)) => Outcome::Failed,
        (VerdictKind::Transient, Fault::Library(_)) => Outcome::TimedOut,
        (VerdictKind::Throttled, Fault::Dependency(_)) => Outcome::Throttled,
        (VerdictKind::Throttled, Fault::Library(_)) => Outcome::Refused,
        (_, Fault::Dependency(_)) => Outcome::NotFound,
        (_, Fault::Library(_)) => Outcome::Stopped,
    }
}
