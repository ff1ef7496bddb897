//! What a process does for a call or a request, down to one attempt on an edge.

use std::future::{pending, poll_fn};
use std::pin::pin;
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::{Either, OptionFuture, join_all};
use tokio::time::sleep_until;

use super::arrivals::Arrival;
use super::ledger::{Account, OpenCall};
use super::server::{Origin, Request};
use super::workers::{Sender, Sent};
use super::{Engine, Job, aside, response, streams};
use crate::attempt::handler::Handler;
use crate::testing::ScriptError;
use crate::testing::simulator::topology::Call;
use crate::{Criticality, Failure, StopReason, Verdict};

/// How long a failure "at once" takes: one trip there and back.
const ROUND_TRIP: Duration = Duration::from_millis(1);

type Outcome = Result<(), Failure<ScriptError>>;

fn reason(outcome: &Outcome) -> StopReason {
    (outcome.as_ref()).map_or_else(Failure::reason, |()| StopReason::Succeeded)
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
        let origin = Origin {
            counted: call.is_counted(),
            route: aside(&aside(&luck)).get_seed(),
        };
        let outcome = level.scope(self.make_calls(place.node, origin, luck)).await;
        call.end(reason(&outcome));
        let next = (self.arrivals.borrow_mut()).after(source, place.process, self.now());
        if let Some(item) = next {
            self.start_later(Job::Call(item));
        }
    }

    /// The rest of a request whose own work ended at the second `worked`.
    pub(super) async fn serve(&self, mut request: Request, worked: f64) {
        let (node, began) = (request.place.node, self.now());
        let handler = self.handle(node, request.origin, request.luck.fork());
        let verdict = request.level.scope(request.deadline.scope(handler)).await;
        self.answer(
            request,
            verdict,
            worked + (self.now() - began).as_secs_f64(),
        );
    }

    /// Makes a service's calls, and gives the verdict of its response.
    async fn handle(&self, node: usize, origin: Origin, luck: Rng) -> Verdict {
        let calls = pin!(self.make_calls(node, origin, luck));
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
    async fn make_calls(&self, node: usize, origin: Origin, luck: Rng) -> Outcome {
        let (mut routes, mut lucks) = (Rng::with_seed(origin.route), streams(luck));
        for stage in &self.wiring.topology.nodes[node].stages {
            let mut make = |call: &Call| {
                let (is_made, route) = (routes.f64() < call.share, routes.u64(..));
                is_made.then(|| self.call(*call, Origin { route, ..origin }, lucks()))
            };
            if let [only] = stage.as_slice() {
                OptionFuture::from(make(only)).await.transpose()?;
            } else {
                let outcomes = join_all(stage.iter().filter_map(make)).await;
                outcomes.into_iter().collect::<Outcome>()?;
            }
        }
        Ok(())
    }

    async fn call(&self, call: Call, origin: Origin, luck: Rng) -> Outcome {
        let link = &self.wiring.links[call.edge];
        let open = OpenCall::begin(self, Account::Edge(call.edge), Criticality::current());
        let sender = Sender {
            edge: call.edge,
            counted: open.is_counted(),
            origin,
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
                sleep_until(self.began + now + ROUND_TRIP).await;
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
}
