//! One request as a call of the executor.

use std::future;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use http::{HeaderValue, Response, StatusCode};

use super::options::has_idempotency_key;
use super::quota::HostQuota;
use super::{Body, Host, Outgoing, RequestOptions, Resilience, Transport};
use crate::attempt::{self, Marks};
use crate::call::{Execution, Outcome, Overlap, step};
use crate::http::response::AttemptCount;
use crate::http::{status, time};
use crate::policy::{Plan, keyed};
use crate::sync::lock;
use crate::{Attempt, Classify, Criticality, Error, Failure, Verdict};

/// What the attempts of one request share.
struct Exchange<'a, R> {
    client: &'a Resilience,
    request: Mutex<Option<R>>,
    host: u64,
    host_quota: Option<Arc<HostQuota>>,
    /// Whether the server may carry it out twice.
    repeatable: bool,
    replayable: bool,
    has_key: bool,
    attempts: AtomicU32,
    one_attempt: bool,
    /// How many copies have left.
    sent: AtomicU32,
    /// Whether it has yet to succeed under a key that was minted for it. An
    /// enclosing retry would mint another, which the server takes for new work.
    key_at_stake: AtomicBool,
    /// Whether the request could not be replayed, but one made anew could be sent.
    renewable: AtomicBool,
}

impl Resilience {
    /// Sends `request` through `transport`, as often as it takes and is allowed.
    pub(crate) async fn call<R: Outgoing, T: Transport<R>>(
        &self,
        transport: T,
        mut request: R,
        options: &RequestOptions,
    ) -> Result<Response<Body<T::Body>>, Failure<T::Error>> {
        let minted = options.prepare(&mut request);
        attempt::mark(Marks::ENTANGLED.when(minted));
        if let Some(name) = &self.criticality {
            let level = HeaderValue::from_static(Criticality::current().as_str());
            drop(request.headers_mut().try_insert(name, level));
        }

        let policy = options.policy.as_deref().unwrap_or(&*self.policy);
        let mut plan = Plan::new(policy.borrow());
        let host = request.host().map_or(0, |host| {
            let key = keyed::hash(&host);
            plan.set_key(key, &|| Some(host.label()));
            key
        });
        let (marked, replayable) = (options.repeatability(&request), request.can_replay());
        let repeatable = marked.unwrap_or(plan.is_repeatable()) && !options.one_attempt;
        if let Some(overrides) = options.overrides(if replayable { marked } else { Some(false) }) {
            plan = plan.overrides(overrides);
        }
        let bounds = plan.bounds();
        let idle_timeout = bounds.attempt_timeout.min(bounds.deadline).duration();

        let exchange = &Exchange {
            client: self,
            host,
            host_quota: self.quotas.host_quota(host, &request),
            repeatable,
            replayable: replayable && !options.one_attempt,
            has_key: has_idempotency_key(request.headers()),
            attempts: AtomicU32::new(0),
            one_attempt: options.one_attempt,
            sent: AtomicU32::new(0),
            key_at_stake: AtomicBool::new(minted),
            renewable: AtomicBool::new(false),
            request: Mutex::new(Some(request)),
        };
        let mut call = pin!(Execution::new(plan, Overlap::Allowed, move || {
            exchange.attempts.fetch_add(1, Ordering::Relaxed);
            exchange.attempt(transport.clone())
        }));
        let (result, marks_before) = future::poll_fn(|cx| {
            let before = attempt::marks();
            call.as_mut().poll(cx).map(|result| (result, before))
        })
        .await;
        let attempts = exchange.attempts.load(Ordering::Relaxed);
        if attempts == 1 && !options.one_attempt && exchange.renewable.load(Ordering::Relaxed) {
            // Only a stream kept it from its first retry, and an enclosing call would
            // make the stream anew. So to that call it has declined nothing.
            attempt::call_finished(Marks::NONE);
            attempt::unmark(Marks::DECLINED.when(!marks_before.has(Marks::DECLINED)));
        }
        let mut response = result?;
        response
            .body_mut()
            .watch(idle_timeout, !repeatable || minted);
        if attempts > 1 {
            response.extensions_mut().insert(AttemptCount(attempts));
        }
        Ok(response)
    }
}

impl<R: Outgoing> Exchange<'_, R> {
    async fn attempt<T: Transport<R>>(
        &self,
        mut transport: T,
    ) -> Outcome<Response<Body<T::Body>>, T::Error> {
        step::waiting();
        let quota_permit = match &self.host_quota {
            Some(host_quota) => match host_quota.acquire(self.client.quotas.reserve).await {
                Ok(quota_permit) => Some(quota_permit),
                Err(refusal) => return self.refused(refusal),
            },
            None => None,
        };
        let permits = match self.client.limiters.acquire().await {
            Ok(permits) => permits,
            Err(refusal) => return self.refused(refusal),
        };
        if let Err(error) = transport.ready().await {
            return Outcome::unsent(error);
        }

        step::running();
        step::inject!();
        self.sent.fetch_add(1, Ordering::Relaxed);
        let sending = match self.request() {
            Some(request) => transport.send(request, self.repeatable, |host| self.is_ours(host)),
            None => return Outcome::library(Error::refused("a body that was sent already", None)),
        };
        let sent = sending.await;

        let mut verdict = Verdict::OK;
        let mut result = sent.result.map(|response| {
            verdict = response.verdict();
            if let Some(quota_permit) = quota_permit
                && !sent.foreign
            {
                quota_permit.settle(response.headers(), verdict);
            }
            // With a hedge, even the first copy may be the second to arrive.
            let is_copy = self.sent.load(Ordering::Relaxed) > 1;
            let conflict = is_copy && self.has_key && response.status() == StatusCode::CONFLICT;
            if conflict && status::advice(response.headers()) != Some(false) {
                // The server is still at work on another copy.
                verdict = Verdict::throttled().after_any(time::retry_after(response.headers()));
            }
            response.map(Body::new)
        });
        if let (Some(most), Ok(response)) = (self.client.buffer, &mut result)
            && verdict.is_ok()
            && let Err(error) = response.body_mut().fill(most).await
        {
            result = Err(T::body_error(error));
        }

        let outcome = Outcome::classified(result, |_| verdict);
        permits.finish(outcome.verdict());
        if outcome.verdict().is_ok() {
            self.key_at_stake.store(false, Ordering::Relaxed);
        }
        self.rule_on_repeating(outcome.verdict(), sent.redirected);
        outcome
    }

    fn refused<T, E>(&self, refusal: Error) -> Outcome<T, E> {
        if self.one_attempt {
            // Whatever number of attempts a configuration has given the policy.
            attempt::mark(Marks::FINAL);
        }
        Outcome::library(refusal)
    }

    fn is_ours(&self, host: Host<'_>) -> bool {
        match lock(&self.request).as_ref() {
            Some(request) => request.host() == Some(host),
            None => keyed::hash(&host) == self.host,
        }
    }

    /// The request for an attempt that is about to send it.
    fn request(&self) -> Option<R> {
        let mut request = if self.replayable {
            lock(&self.request).as_ref()?.replay()?
        } else {
            self.renewable.store(self.repeatable, Ordering::Relaxed);
            lock(&self.request).take()?
        };
        if let Some(name) = &self.client.deadline
            && let Some(attempt) = Attempt::current()
            && let Ok(millis) = u64::try_from(attempt.time_left().as_millis())
        {
            drop(request.headers_mut().try_insert(name, millis.into()));
        }
        Some(request)
    }

    /// The executor takes any throttle as proof that the work was not done. A
    /// 503 from a proxy is no such proof, nor is anything after a redirect.
    fn rule_on_repeating(&self, verdict: Verdict, redirected: bool) {
        let not_done = (verdict.is_not_carried_out() || verdict.is_self_imposed()) && !redirected;
        let safe = self.repeatable || not_done;
        if !(verdict.is_ok() || safe && self.replayable) {
            attempt::mark(Marks::FINAL.with(Marks::RAN.when(!not_done)));
            self.renewable.store(safe, Ordering::Relaxed);
        }
    }
}

impl<R> Drop for Exchange<'_, R> {
    fn drop(&mut self) {
        attempt::mark(
            Marks::DECLINED.when(*self.key_at_stake.get_mut() && *self.sent.get_mut() > 0),
        );
    }
}
