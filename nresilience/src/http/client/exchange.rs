//! One request as a call of the executor.

use std::pin::pin;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use http::HeaderValue;
use http::header::CONTENT_LENGTH;

use super::options::{has_idempotency_key, only_reads};
use super::quota::{CallQuota, QuotaPermit};
use super::remade::{self, Made};
use super::timing::Timing;
use super::{Incoming, Opening, Outgoing, RequestOptions, Resilience, Transport, Upload};
use crate::attempt::permit::{Held, Permits, Weighted};
use crate::attempt::{Outcome, call_deadline, step};
use crate::drive::Execution;
use crate::elapsed::Elapsed;
use crate::failure::Fault;
use crate::http::response::AttemptCount;
use crate::machine::BodyKind;
use crate::policy::{Overrides, Plan};
use crate::repeatable::Repeatable;
use crate::sync::lock;
use crate::telemetry::spans;
use crate::{Attempt, Criticality, Error, Failure, Verdict};

const MILLISECOND: Duration = Duration::from_millis(1);

/// What the attempts of one request share.
pub(super) struct Exchange<'a, R> {
    pub(super) client: &'a Resilience,
    pub(super) options: &'a RequestOptions,
    pub(super) request: Mutex<Option<Box<R>>>,
    pub(super) host: u64,
    pub(super) quota: CallQuota<'a>,
    pub(super) timing: Timing,
    /// Whether it matters to anyone that it may have been carried out.
    is_write: bool,
    replayable: bool,
    pub(super) has_key: bool,
    pub(super) has_spans: bool,
    attempts: AtomicU32,
    /// How many copies have left.
    pub(super) sent: AtomicU32,
}

impl Resilience {
    /// Sends `request` through `transport`, as often as it takes and is allowed.
    ///
    /// The request is boxed, and this is no `async fn`, to keep the future small. Above a
    /// kibibyte, allocating it costs four times as much.
    pub(crate) fn call<'a, R: Outgoing, T: Transport<R>>(
        &'a self,
        transport: T,
        mut request: Box<R>,
        options: &'a RequestOptions,
    ) -> impl Future<Output = Result<T::Response, Failure<T::Error>>> {
        let minted = options.prepare(&mut *request);
        if let Some(name) = &self.criticality {
            let level = HeaderValue::from_static(Criticality::current().as_str());
            drop(request.headers_mut().try_insert(name, level));
        }

        let mut plan = Plan::new(options.policy_or(self));
        let host = request.host().map_or(0, |host| {
            let key = host.key();
            plan.set_key(key, &|| Some(host.label()));
            key
        });
        let has_key = has_idempotency_key(request.headers());
        let is_stream = request.body_in_memory().is_none();
        let body = match (options.one_attempt, is_stream, minted) {
            (true, ..) => BodyKind::OneAttempt,
            (_, true, _) => BodyKind::Consuming,
            (_, _, true) => BodyKind::Keyed,
            _ if has_key || only_reads(request.method()) => BodyKind::Request,
            _ => BodyKind::Write,
        };
        // The call is exactly one request, so it can always trust proof that it was not carried out.
        let repeatable = match options
            .repeatability(&*request)
            .unwrap_or(plan.repeatable() == Repeatable::Always)
        {
            _ if body == BodyKind::OneAttempt => Repeatable::Never,
            true if !(minted && body == BodyKind::Consuming) => Repeatable::Always,
            _ => Repeatable::IfUnsent,
        };
        if repeatable != plan.repeatable() {
            plan = plan.overrides(Overrides::only_repeatable(repeatable));
        }

        let timing = Timing::start(&plan, &*request);
        let mut quota = (self.quotas).for_call(host, &*request, &transport, &plan, body);
        if options.body.is_some() {
            quota.without_body(&*request);
        }
        let exchange = Exchange {
            client: self,
            options,
            host,
            quota,
            timing,
            is_write: repeatable != Repeatable::Always || !only_reads(request.method()),
            replayable: !body.starts_once(),
            has_key,
            has_spans: plan.has_spans(),
            attempts: AtomicU32::new(0),
            sent: AtomicU32::new(0),
            request: Mutex::new(Some(request)),
        };
        async move {
            let exchange = &exchange;
            let attempt = move || {
                exchange.attempts.fetch_add(1, Ordering::Relaxed);
                exchange.attempt(transport.clone())
            };
            let mut call = pin!(Execution::new(plan, body, false, attempt));
            if exchange.timing.is_changed || exchange.has_spans {
                (call.as_mut()).begin_within(exchange.timing.bounds, &|| exchange.subject());
            }
            match call.await {
                Ok(response) => Ok(exchange.finish(response)),
                Err(failure) => Err(exchange.explain::<T>(failure)),
            }
        }
    }
}

impl<R: Outgoing> Exchange<'_, R> {
    fn finish<I: Incoming>(&self, mut response: I) -> I {
        let attempts = self.attempts.load(Ordering::Relaxed);
        if attempts > 1 {
            response.extensions_mut().insert(AttemptCount(attempts));
        }
        match self.idle_timeout(&mut response) {
            Some(idle_timeout) => response.with_idle_timeout(idle_timeout),
            None => response,
        }
    }

    /// How long the body of `response` may be silent.
    #[inline]
    pub(super) fn idle_timeout(&self, response: &mut impl Incoming) -> Option<Duration> {
        let length = response.length();
        let has_length = length.is_some() || response.headers().contains_key(CONTENT_LENGTH);
        let resumes = self.options.download.is_some() && self.permit_resuming(response);
        (self.timing.idle_timeout(has_length, resumes)).filter(|_| length != Some(0))
    }

    /// Puts a timeout in the caller's terms.
    #[cold]
    fn explain<T: Transport<R>>(&self, mut failure: Failure<T::Error>) -> Failure<T::Error> {
        let fault = failure.fault_mut();
        match fault {
            Fault::Library(error) if self.timing.is_expiry(error) => {
                *fault = T::timed_out(lock(&self.request).as_deref(), error.clone());
            }
            Fault::Library(error) if self.timing.is_from_preset(error) => {
                error.set_remedy(T::REMEDY)
            }
            _ => {}
        }
        failure
    }

    async fn attempt<T: Transport<R>>(&self, mut transport: T) -> Outcome<T::Response, T::Error> {
        let (quota_permit, ready);
        let mut made = None;
        step::steps! {
            queue(permits) {
                quota_permit = match self.quota.acquire(&self.request).await {
                    Ok(permit) => permit,
                    Err(refusal) => return Outcome::library(refusal),
                };
                let mut granted = None;
                if self.has_limiters() || self.options.body.is_some() || !self.options.weights.is_empty() {
                    // Boxed, to keep it out of the future of every request.
                    match Box::pin(self.take_permits_and_make_body()).await {
                        Ok(both) => (granted, made) = (Some(both.0), both.1),
                        Err(outcome) => return outcome,
                    }
                }
                ready = transport.ready().await;
                Ok::<_, Error>(granted)
            }
            body {
                if let Err(error) = ready {
                    Outcome::unsent(error)
                } else if self.may_wait() {
                    let permits = permits.get_or_insert_default();
                    Box::pin(self.send_and_wait(&mut transport, made, quota_permit, permits)).await
                } else {
                    let result = match self.send(&mut transport, made) {
                        Some(sending) => sending.await,
                        None => return sent_already(),
                    };
                    let route = transport.conclude(&result);
                    self.note_response(&result);
                    self.conclude(result, route, quota_permit, None)
                }
            }
        }
    }

    /// The body comes last, so that a long queue holds no open files.
    async fn take_permits_and_make_body<I: Incoming>(
        &self,
    ) -> Result<(Permits<Vec<Weighted<'_>>>, Option<Box<Made>>), Outcome<I, I::Error>> {
        let (limiters, weights) = (&self.client.limiters, &self.options.weights);
        let unsent = |error| Outcome::unsent(I::body_error(error));
        weights.check(limiters).map_err(unsent)?;
        let permits = limiters.acquire_weighted(|it| weights.of(it)).await;
        let mut permits = permits.map_err(Outcome::library)?;
        let Some(maker) = self.options.body.as_deref() else {
            return Ok((permits, None));
        };
        let made = remade::make(maker, self.client).await;
        let made = made.inspect_err(|_| permits.report(Verdict::refused()));
        Ok((permits, Some(made.map_err(unsent)?)))
    }

    fn has_limiters(&self) -> bool {
        !self.client.limiters.owners().is_empty()
    }

    /// How much of a response's body is read in the attempt. A download waits for its first
    /// bytes, so that one which is cut before any progress is retried like any failure.
    pub(super) fn buffer(&self) -> Option<usize> {
        self.options.download.map(|_| 0).or(self.client.buffer)
    }

    fn may_wait(&self) -> bool {
        self.has_limiters()
            || self.buffer().is_some()
            || self.client.classifier.is_some()
            || self.timing.expiry.is_some()
    }

    /// The body of an attempt that may have more to wait for once it has its result.
    async fn send_and_wait<T: Transport<R>>(
        &self,
        transport: &mut T,
        made: Option<Box<Made>>,
        quota_permit: QuotaPermit,
        permits: &mut Option<Permits<Vec<Weighted<'_>>>>,
    ) -> Outcome<T::Response, T::Error> {
        let result = match self.send(transport, made) {
            Some(sending) => sending.await,
            None => return sent_already(),
        };
        let route = transport.conclude(&result);
        self.note_response(&result);
        let mut outcome = match result {
            Ok(response) => self.read_and_conclude(response, route, quota_permit).await,
            Err(_) => self.conclude(result, route, quota_permit, None),
        };
        if self.options.download == Some(Opening::AfterCut) {
            outcome.verdict = self.allow_for_a_restart(outcome.verdict);
        }
        if let Ok(response) = outcome.result {
            outcome.result = Ok(self.hand_over(permits, response, outcome.verdict).await);
        }
        // The transport's timer may be up to a millisecond early, and no retry should start in that.
        if outcome.result.is_err() && self.timing.expiry.is_some() {
            let (deadline, now) = (call_deadline(), crate::time::now());
            if now < deadline && deadline.since(now) <= 2 * MILLISECOND {
                crate::time::sleep_until(deadline).await;
            }
        }
        outcome
    }

    /// Not `async`, so that no future holds the request.
    fn send<T: Transport<R>>(
        &self,
        transport: &mut T,
        made: Option<Box<Made>>,
    ) -> Option<impl Future<Output = Result<T::Response, T::Error>>> {
        let earlier = self.sent.fetch_add(1, Ordering::Relaxed);
        if self.has_spans {
            spans::note_sending(earlier);
        }
        Some(transport.send(self.request(made)?, self.is_write))
    }

    /// The request for an attempt that is about to send it.
    fn request(&self, made: Option<Box<Made>>) -> Option<R> {
        let mut request = if self.replayable {
            lock(&self.request).as_ref()?.replay()?
        } else {
            *lock(&self.request).take()?
        };
        let is_remade = made.map(|made| made.put_in(&mut request)).is_some();
        if let Some(expiry) = self.timing.expiry {
            // Rounded down, so that the transport's timer fires first and the error is its own.
            let left = expiry.since(crate::time::now());
            request.set_timeout(Duration::new(
                left.as_secs(),
                left.subsec_millis() * 1_000_000,
            ));
        } else if is_remade || !self.replayable {
            let upload = || Upload::new(self.timing.bounds.deadline.since(Elapsed::START));
            match request.body_in_memory() {
                None => request.track(upload()),
                Some(bytes) if is_remade => upload().advance(bytes.len()),
                Some(_) => {}
            }
        }
        if let Some(name) = &self.client.deadline
            && let Some(attempt) = Attempt::current()
            && let Ok(millis) = u64::try_from(attempt.time_left().as_millis())
        {
            drop(request.headers_mut().try_insert(name, millis.max(1).into()));
        }
        Some(request)
    }
}

#[cold]
fn sent_already<T, E>() -> Outcome<T, E> {
    Outcome::library(Error::refused("a body that was sent already", None))
}
