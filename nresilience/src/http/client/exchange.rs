//! One request as a call of the executor.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

use http::{HeaderValue, Response, StatusCode};

use super::options::has_idempotency_key;
use super::quota::{CallQuota, QuotaPermit};
use super::{Body, Host, Outgoing, RequestOptions, Resilience, Transport};
use crate::attempt::{Outcome, step};
use crate::drive::Execution;
use crate::http::response::AttemptCount;
use crate::http::{status, time};
use crate::machine::BodyKind;
use crate::policy::{Overrides, Plan, keyed};
use crate::repeatable::Repeatable;
use crate::sync::lock;
use crate::{Attempt, Classify, Criticality, Error, Failure, Verdict};

/// What the attempts of one request share.
struct Exchange<'a, R> {
    client: &'a Resilience,
    request: Mutex<Option<R>>,
    host: u64,
    quota: CallQuota<'a>,
    /// Whether the server may carry it out twice, whoever sends it again.
    repeatable: bool,
    replayable: bool,
    has_key: bool,
    attempts: AtomicU32,
    /// How many copies have left.
    sent: AtomicU32,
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
        let body = match (options.one_attempt, request.can_replay(), minted) {
            (true, ..) => BodyKind::OneAttempt,
            (_, false, _) => BodyKind::Consuming,
            (_, _, true) => BodyKind::Keyed,
            _ => BodyKind::Plain,
        };
        // The call is exactly one request, so it can always trust proof that it was not carried out.
        let repeatable = match options
            .repeatability(&request)
            .unwrap_or(plan.repeatable() == Repeatable::Always)
        {
            _ if body == BodyKind::OneAttempt => Repeatable::Never,
            true if !(minted && body == BodyKind::Consuming) => Repeatable::Always,
            _ => Repeatable::IfUnsent,
        };
        if repeatable != plan.repeatable() {
            plan = plan.overrides(Overrides::only_repeatable(repeatable));
        }
        let bounds = plan.bounds();
        let idle_timeout = bounds.attempt_timeout.min(bounds.deadline).duration();

        let exchange = &Exchange {
            client: self,
            host,
            quota: (self.quotas).for_call(host, &request, &transport, &plan, body),
            repeatable: plan.repeatable() == Repeatable::Always && !minted,
            replayable: matches!(body, BodyKind::Plain | BodyKind::Keyed),
            has_key: has_idempotency_key(request.headers()),
            attempts: AtomicU32::new(0),
            sent: AtomicU32::new(0),
            request: Mutex::new(Some(request)),
        };
        let attempt = move || {
            exchange.attempts.fetch_add(1, Ordering::Relaxed);
            exchange.attempt(transport.clone())
        };
        let mut response = Execution::new(plan, body, false, attempt).await?;
        response.body_mut().set_idle_timeout(idle_timeout);
        let attempts = exchange.attempts.load(Ordering::Relaxed);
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
        let (quota_permit, ready);
        step::steps! {
            queue(permits) {
                quota_permit = match self.quota.acquire(&self.request).await {
                    Ok(permit) => permit,
                    Err(refusal) => return Outcome::library(refusal),
                };
                let permits = self.client.limiters.acquire().await;
                ready = if permits.is_ok() { transport.ready().await } else { Ok(()) };
                permits
            }
            body {
                match ready {
                    Ok(()) => self.send(transport, quota_permit).await,
                    Err(error) => Outcome::unsent(error),
                }
            }
        }
    }

    async fn send<T: Transport<R>>(
        &self,
        transport: T,
        quota_permit: QuotaPermit,
    ) -> Outcome<Response<Body<T::Body>>, T::Error> {
        self.sent.fetch_add(1, Ordering::Relaxed);
        let sending = match self.request() {
            Some(request) => transport.send(request, self.repeatable, |host| self.is_ours(host)),
            None => return Outcome::library(Error::refused("a body that was sent already", None)),
        };
        let sent = sending.await;

        let mut verdict = Verdict::OK;
        let mut result = sent.result.map(|response| {
            verdict = response.verdict();
            if !sent.foreign {
                self.quota.settle(quota_permit, &self.request, &response);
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

        let mut outcome = Outcome::classified(result, |_| verdict);
        if sent.redirected {
            outcome.verdict = outcome.verdict.without_proof();
        }
        outcome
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
}
