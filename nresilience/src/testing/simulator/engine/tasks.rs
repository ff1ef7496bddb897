//! What a process does for a call or a request, down to one attempt on an edge.

use std::cell::RefCell;
use std::future::{pending, poll_fn};
use std::pin::pin;
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::{Either, join_all};
use tokio::sync::oneshot;
use tokio::time::sleep_until;

use super::arrivals::Arrival;
use super::ledger::{Account, OpenCall};
use super::server::{Admission, Fate, Request};
use super::{Engine, Job, OVERTIME, Place, response};
use crate::attempt::handler::Handler;
use crate::testing::ScriptError;
use crate::testing::simulator::topology::Call;
use crate::{Attempt, Criticality, Deadline, Failure, StopReason, Verdict};

/// How long a failure "at once" takes, in seconds: one trip there and back.
const ROUND_TRIP: f64 = 0.001;

type Outcome = Result<(), Failure<ScriptError>>;

fn reason(outcome: &Outcome) -> StopReason {
    (outcome.as_ref()).map_or_else(Failure::reason, |()| StopReason::Succeeded)
}

/// One call on an edge, as its attempts see it.
struct Sender {
    edge: usize,
    /// Whether it began in time, and whether the call at the entry did.
    counted: bool,
    entry_counted: bool,
    luck: RefCell<Rng>,
}

impl Engine<'_> {
    /// A call at an entry.
    pub(super) async fn enter(&self, arrival: Arrival) {
        let Arrival {
            place,
            level,
            luck,
            source,
        } = arrival;
        let call = OpenCall::begin(self, Account::Entry(place.node), level);
        let outcome = level
            .scope(self.make_calls(place.node, call.is_counted(), luck))
            .await;
        call.end(reason(&outcome));
        let next = (self.arrivals.borrow_mut()).after(source, place.process, self.now());
        if let Some(item) = next {
            self.start_later(Job::Call(item));
        }
    }

    /// A request that has had a worker since the second `start`.
    pub(super) async fn serve(&self, request: Request, start: f64) {
        let Place { node, process } = request.place;
        let replica = &self.replicas[node][process];
        self.ledger.borrow_mut().service(node).occupy_worker(start);
        let mut done = replica.borrow().finish(start, request.work.seconds);
        self.sleep_until(done).await;

        let mut verdict = match request.work.fails {
            true => Verdict::TRANSIENT,
            false => Verdict::OK,
        };
        if verdict.is_ok() && !self.wiring.topology.nodes[node].stages.is_empty() {
            let before = self.now();
            let handler = self.handle(node, request.counted, request.luck);
            verdict = request.level.scope(request.deadline.scope(handler)).await;
            done += (self.now() - before).as_secs_f64();
        }

        let is_delivered = request.reply.send(verdict).is_ok();
        let mut ledger = self.ledger.borrow_mut();
        let report = ledger.service(node);
        report.free_worker(done);
        report.delivered += u64::from(request.counted && is_delivered);
        report.succeeded += u64::from(request.counted && is_delivered && verdict.is_ok());
        if let Some(next) = replica.borrow_mut().release() {
            let start = done.max(next.arrived);
            self.start_later(Job::Request(next, start));
        }
    }

    /// Makes a service's calls, and gives the verdict of its response.
    async fn handle(&self, node: usize, counted: bool, luck: Rng) -> Verdict {
        let calls = pin!(self.make_calls(node, counted, luck));
        let (outcome, handler) = match self.wiring.advises[node] {
            true => {
                let (outcome, handler) = Handler::new().around(calls).await;
                (outcome, Some(handler))
            }
            false => (calls.await, None),
        };
        let Err(failure) = outcome else {
            return Verdict::OK;
        };
        let verdict = response::to(&failure.flatten());
        match handler.and_then(|handler| handler.safeguard()) {
            Some(reason) => response::with_advice(verdict, reason),
            None => verdict,
        }
    }

    /// Stops after the first stage in which a call that is needed fails.
    async fn make_calls(&self, node: usize, counted: bool, mut luck: Rng) -> Outcome {
        for stage in &self.wiring.topology.nodes[node].stages {
            let mut make = |call: &Call| self.call(*call, counted, luck.fork());
            match stage.as_slice() {
                [only] => make(only).await?,
                several => {
                    let outcomes = join_all(several.iter().map(make)).await;
                    outcomes.into_iter().collect::<Outcome>()?;
                }
            }
        }
        Ok(())
    }

    async fn call(&self, call: Call, entry_counted: bool, mut luck: Rng) -> Outcome {
        if luck.f64() >= call.share {
            return Ok(());
        }
        let link = &self.wiring.links[call.edge];
        let open = OpenCall::begin(self, Account::Edge(call.edge), Criticality::current());
        let sender = Sender {
            edge: call.edge,
            counted: open.is_counted(),
            entry_counted,
            luck: luck.into(),
        };
        let mut run = pin!({
            let run = link.client.policy.run(|| self.attempt(&sender));
            let mut run = run.admit(|| (link.client.admit)());
            if link.is_keyed {
                let (_, to) = self.wiring.topology.edges[call.edge];
                run = run.key(self.wiring.topology.nodes[to].name);
            }
            match link.client.limiter {
                Some(limiter) => Either::Left(run.limit(limiter)),
                None => Either::Right(run),
            }
        });
        let outcome = poll_fn(|cx| {
            self.breakers.expect(link.breaker);
            run.as_mut().poll(cx)
        })
        .await;
        open.end(reason(&outcome));
        if call.is_optional { Ok(()) } else { outcome }
    }

    async fn attempt(&self, sender: &Sender) -> Result<(), ScriptError> {
        let now = self.now();
        let verdict = match self.send(sender, now) {
            Sent::Accepted(answer) => answer.await.ok(),
            Sent::Rejected(verdict) => {
                self.sleep_until(now.as_secs_f64() + ROUND_TRIP).await;
                Some(verdict)
            }
            Sent::Lost => None,
        };
        match verdict {
            Some(verdict) if verdict.is_ok() => Ok(()),
            Some(verdict) => Err(ScriptError::Scripted(verdict)),
            None => pending().await,
        }
    }

    /// Sends a request with what `send_deadline` and `send_criticality` would put in its headers.
    fn send(&self, sender: &Sender, now: Duration) -> Sent {
        let ((from, node), counted) = (
            self.wiring.topology.edges[sender.edge],
            sender.entry_counted,
        );
        let mut ledger = self.ledger.borrow_mut();
        ledger.edges[sender.edge].count_attempt(now, sender.counted);
        if let Some(entry) = ledger.entries.get_mut(from) {
            entry.count_attempt(now, counted);
        }
        let report = ledger.service(node);
        report.count_request(now, counted);

        let mut luck = sender.luck.borrow_mut().fork();
        let process = luck.u32(..self.wiring.topology.nodes[node].processes) as usize;
        let (mut replica, arrived) = (self.replicas[node][process].borrow_mut(), now.as_secs_f64());
        let work = match replica.draw_fate(arrived, &mut luck) {
            Fate::Arrives(work) => work,
            Fate::Rejected(verdict) => return Sent::Rejected(verdict),
            Fate::Lost => return Sent::Lost,
        };
        let time_left = Attempt::current().map_or(Duration::MAX, |attempt| attempt.time_left());
        let (reply, answer) = oneshot::channel();
        let request = Request {
            place: Place { node, process },
            arrived,
            work,
            level: Criticality::current().min(Criticality::Critical),
            deadline: Deadline::after(time_left.saturating_sub(replica.service.reserve)),
            counted,
            luck,
            reply,
        };
        match replica.admit(request) {
            Admission::Starts(request) => self.start_later(Job::Request(request, arrived)),
            Admission::Waits(length) if counted => {
                report.peak_queue = report.peak_queue.max(length as u64)
            }
            Admission::Waits(_) => {}
            Admission::QueueFull => {
                report.turned_away += u64::from(counted);
                return Sent::Rejected(Verdict::TRANSIENT);
            }
        }
        report.accepted += u64::from(counted);
        Sent::Accepted(answer)
    }

    async fn sleep_until(&self, second: f64) {
        if second > (self.duration + OVERTIME).as_secs_f64() {
            return pending().await;
        }
        // Timers tick in milliseconds. Rounding up, as they do, would add half of one to the mean.
        sleep_until(self.began + Duration::from_millis((second * 1e3).round() as u64)).await;
    }
}

enum Sent {
    Accepted(oneshot::Receiver<Verdict>),
    Rejected(Verdict),
    Lost,
}
