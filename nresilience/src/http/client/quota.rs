//! Holding requests back by what their server has said of its quota.
//!
//! The rules are in [`control::quota`](crate::control::quota). Here a request finds its
//! quota, waits for it, and brings back the answer.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;

use http::HeaderMap;
use tokio::sync::Notify;

use super::head::Identity;
use super::{Outgoing, RequestHead, Transport};
use crate::attempt::{self, step};
use crate::control::quota::{Answer, Caller, Decision, Place, Queue, Quota, Reply, Ticket};
use crate::control::timeout::QUOTA;
use crate::http::dialects;
use crate::machine::BodyKind;
use crate::policy::Plan;
use crate::policy::keyed::{self, Evict, Keyed, Worth};
use crate::repeatable::Repeatable;
use crate::sync::lock;
use crate::timestamp::Timestamp;
use crate::{Attempt, Error, Policy, drain, time};

/// How many quotas a client keeps. Tenants multiply hosts, so it is more than a policy's keys.
const ROOM: u32 = 4096;

type Key = dyn Fn(&RequestHead<'_>) -> u64 + Send + Sync;

/// The quotas of a client, and its settings for them.
#[derive(Clone)]
pub(super) struct QuotaTable {
    shared: Option<Arc<Shared>>,
    pub(super) reserve: f64,
    pub(super) key: Option<Arc<Key>>,
}

struct Shared {
    quotas: Keyed<HostQuota>,
    /// A bit for each host that has published something, so that a request to any other
    /// does without the table. Hosts may share a bit, which costs them only time.
    published: [AtomicU64; 64],
}

/// The quota of one credential at one host.
struct HostQuota(Mutex<Queue<Arc<Notify>>>);

/// What the attempts of one call need to ask for their quota.
pub(super) struct CallQuota<'a> {
    table: &'a QuotaTable,
    host: u64,
    /// What `quota_key` gave.
    key: Option<u64>,
    /// That of a request which is given away when it is sent, or has no body until then.
    identity: Option<Box<Identity>>,
    policy: &'a Policy,
    one_attempt: bool,
    is_repeatable: bool,
    is_replayable: bool,
}

/// Leave to send a request, which counts against its quota until this is dropped.
pub(super) struct QuotaPermit(Option<Box<InFlight>>);

struct InFlight {
    quota: Arc<HostQuota>,
    ticket: Ticket,
    answer: Option<Answer>,
}

impl QuotaTable {
    pub(super) fn new() -> Self {
        let shared = Shared {
            quotas: Keyed::new(),
            published: [const { AtomicU64::new(0) }; 64],
        };
        Self {
            shared: Some(Arc::new(shared)),
            reserve: 0.0,
            key: None,
        }
    }

    pub(super) fn turn_off(&mut self) {
        self.shared = None;
    }

    #[inline]
    pub(super) fn for_call<'a, R: Outgoing>(
        &'a self,
        host: u64,
        request: &R,
        transport: &impl Transport<R>,
        plan: &Plan<'a>,
        body: BodyKind,
    ) -> CallQuota<'a> {
        let is_on = self.shared.is_some();
        let key = self.key.as_ref().filter(|_| is_on).map(|key| {
            transport.read_extensions(request, |them| key(&RequestHead::of(request, them)))
        });
        let is_given_away = is_on && body.starts_once();
        CallQuota {
            table: self,
            host,
            key,
            is_repeatable: plan.repeatable() == Repeatable::Always,
            is_replayable: !body.starts_once(),
            identity: is_given_away.then(|| Box::new(Identity::of(request))),
            policy: plan.policy,
            one_attempt: body == BodyKind::OneAttempt,
        }
    }
}

impl Shared {
    fn bit(&self, host: u64) -> (&AtomicU64, u64) {
        (&self.published[(host % 64) as usize], 1 << (host / 64 % 64))
    }

    fn has_published(&self, host: u64) -> bool {
        let (word, bit) = self.bit(host);
        word.load(Ordering::Relaxed) & bit != 0
    }

    fn set_published(&self, host: u64) {
        let (word, bit) = self.bit(host);
        word.fetch_or(bit, Ordering::Relaxed);
    }
}

impl CallQuota<'_> {
    /// Says that the body of `request` is still to be made, so that it is like no other request.
    #[cold]
    pub(super) fn without_body(&mut self, request: &impl Outgoing) {
        let mut identity = Identity::of(request);
        identity.request.fingerprint = None;
        self.identity = Some(Box::new(identity));
    }

    /// Waits until the request may go, or refuses it.
    pub(super) async fn acquire<R: Outgoing>(
        &self,
        request: &Mutex<Option<Box<R>>>,
    ) -> Result<QuotaPermit, Error> {
        let has_published = |shared: &Arc<Shared>| shared.has_published(self.host);
        if !self.table.shared.as_ref().is_some_and(has_published) {
            return Ok(QuotaPermit(None));
        }
        // Boxed, to keep a ticket and a timer out of the future of every request.
        Box::pin(self.take_turn(request)).await
    }

    async fn take_turn<R: Outgoing>(
        &self,
        request: &Mutex<Option<Box<R>>>,
    ) -> Result<QuotaPermit, Error> {
        let Some((quota, identity)) = self.find(request) else {
            return Ok(QuotaPermit(None));
        };
        let (caller, waker) = (self.caller(identity), || Arc::new(Notify::new()));
        // It is the first thing that an attempt does, so the clock has just been read.
        let decision = match quota.change(|queue| queue.arrive(caller, waker, step::began())) {
            Ok(decision) => decision,
            // Boxed, so that a request that does not wait allocates no room for a timer.
            Err((place, waker)) => Box::pin(Waiter(&quota, Some(place)).wait(place, waker)).await,
        };
        let ticket = decision.map_err(|wait| {
            Error::refused(QUOTA, Some(wait).filter(|wait| !wait.is_zero())).out_of_time(true)
        })?;
        let answer = None;
        Ok(QuotaPermit(Some(Box::new(InFlight {
            quota,
            ticket,
            answer,
        }))))
    }

    /// Whether it has a use for the answer in the `headers` of a response that has not failed.
    #[inline]
    pub(super) fn reads(&self, permit: &QuotaPermit, headers: &HeaderMap) -> bool {
        permit.0.is_some() || (self.table.shared.is_some() && dialects::may_publish(headers))
    }

    /// Ends the request with the `answer` of its host, if it has one.
    /// Says whether it was throttled, and a hold now keeps it back.
    pub(super) fn settle<R: Outgoing>(
        &self,
        permit: QuotaPermit,
        request: &Mutex<Option<Box<R>>>,
        answer: Option<Answer>,
    ) -> bool {
        if let Some(mut in_flight) = permit.0 {
            in_flight.answer = answer;
            let reply = in_flight.answer.as_ref().map(|answer| answer.reply);
            let throttled = (reply == Some(Reply::Throttled))
                .then(|| (in_flight.quota.clone(), in_flight.ticket));
            drop(in_flight);
            throttled.is_some_and(|(quota, ticket)| quota.is_held(&ticket))
        } else if let Some(shared) = &self.table.shared
            && let Some(answer) = answer.filter(Answer::publishes)
            && let Some((quota, identity)) = self.find(request)
        {
            let ticket = Ticket::uncounted(identity.request, step::began());
            quota.change(|queue| queue.finish(&ticket, Some(&answer), time::now()));
            shared.set_published(self.host);
            answer.reply == Reply::Throttled && quota.is_held(&ticket)
        } else {
            false
        }
    }

    /// The quota that `request` draws on. `None` if the table is full.
    #[inline(never)]
    fn find<R: Outgoing>(
        &self,
        request: &Mutex<Option<Box<R>>>,
    ) -> Option<(Arc<HostQuota>, Identity)> {
        let identity = match &self.identity {
            Some(identity) => **identity,
            None => Identity::of(lock(request).as_deref()?),
        };
        // A clone of the client with another reserve would hold other requests back.
        let (reserve, is_exact) = (self.table.reserve, self.key.is_some());
        let owner = self.key.unwrap_or(identity.credentials);
        let id = keyed::hash(&[self.host, owner, reserve.to_bits(), is_exact.into()]);
        let make = || Some(HostQuota(Queue::new(Quota::new(reserve, is_exact)).into()));
        let quota = (self.table.shared.as_ref()?.quotas).get_or_insert(id, ROOM, time::now, make);
        Some((quota?, identity))
    }

    /// The furthest reset that a call with this `deadline` waits for. Zero for none at all.
    fn longest_wait(&self, deadline: Timestamp) -> Duration {
        let plan = Plan::new(self.policy);
        let never_waits = (self.one_attempt || plan.attempts() == 1) && !plan.waits();
        match plan.max_pushback() {
            _ if never_waits || drain::is_draining() => Duration::ZERO,
            Some(longest) => longest,
            None if deadline != Timestamp::NEVER || plan.waits() => Duration::MAX,
            None => plan.backoff().longest_pushback(),
        }
    }

    fn caller(&self, identity: Identity) -> Caller {
        let deadline = attempt::call_deadline();
        Caller {
            request: identity.request,
            call_began: step::call_began(),
            deadline,
            longest_wait: self.longest_wait(deadline),
            is_repeatable: self.is_repeatable,
            is_retry: Attempt::current().is_some_and(|attempt| attempt.number() > 1),
            is_replayable: self.is_replayable,
        }
    }
}

impl HostQuota {
    fn is_held(&self, ticket: &Ticket) -> bool {
        lock(&self.0).quota().is_held(ticket, time::now())
    }

    fn change<T>(&self, change: impl FnOnce(&mut Queue<Arc<Notify>>) -> T) -> T {
        let mut queue = lock(&self.0);
        let (result, woken) = (change(&mut queue), queue.woken());
        drop(queue);
        woken.iter().for_each(|waiter| waiter.notify_one());
        result
    }
}

impl Evict for HostQuota {
    fn worth(&self, now: Timestamp) -> Worth {
        match lock(&self.0).quota() {
            quota if quota.has_hold(now) => Worth::Keeping,
            quota if quota.is_unknown() => Worth::Nothing,
            _ => Worth::Little,
        }
    }
}

/// A place in a quota's queue, until it has its decision or is dropped.
struct Waiter<'a>(&'a HostQuota, Option<Place>);

impl Waiter<'_> {
    async fn wait(mut self, place: Place, waker: Arc<Notify>) -> Decision {
        step::quota();
        loop {
            let mut next_drain = pin!(drain::next_drain());
            let (now, is_draining) = (time::now(), drain::is_draining());
            let polled = self.0.change(|queue| {
                if is_draining {
                    queue.hurry(place, now);
                }
                queue.poll(place, now)
            });
            let until = match polled {
                Ok(decision) => {
                    self.1 = None;
                    step::queue();
                    return decision;
                }
                Err(until) => until,
            };
            let mut woken = pin!(waker.notified());
            let either = poll_fn(|cx| match woken.as_mut().poll(cx) {
                Poll::Pending => next_drain.as_mut().poll(cx),
                ready => ready,
            });
            time::timeout_at(until, either).await;
        }
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        if let Some(place) = self.1 {
            self.0.change(|queue| queue.leave(place, time::now()));
        }
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        let (ticket, answer) = (&self.ticket, self.answer.as_ref());
        (self.quota).change(|queue| queue.finish(ticket, answer, time::now()));
    }
}
