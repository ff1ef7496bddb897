//! What the run with the library adds: policies, limiters and calls under them.

use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use nresilience::{
    BreakerState, Failure, Hedge, Limiter, OnRejection, Policy, Weighted, resilient,
};
use nresilience_tests::{ms, secs};

use super::calls::Opening;
use super::recorder::Recorder;
use super::{Fault, Running};
use crate::scenario::{
    Call, Extra, Form, KEYS, Limit, LimiterSettings, MOST_TARGETS, PolicySettings, Preset,
    Repeatable, Scenario,
};

pub(super) struct Library {
    policies: Vec<Policy>,
    limiters: Vec<(Limiter, LimiterSettings)>,
}

type Failed<'f> = &'f (dyn Fn(&Failure<Fault>) + Sync);

/// Gives a `Run` or a `RunStream` the `repeatable` and the limiter of `call`, and ends with `finish`.
macro_rules! configured {
    ($run:expr, $call:expr, $claim:expr, |$ready:ident| $finish:expr) => {{
        let $ready = $run;
        let $ready = match $call.extra {
            None | Some(Extra::Fallback) => $ready,
            Some(Extra::Repeatable(Repeatable::Always)) => $ready.repeatable(true),
            Some(Extra::Repeatable(Repeatable::IfUnsent)) => $ready.repeatable_if_unsent(),
            Some(Extra::Repeatable(Repeatable::Never)) => $ready.repeatable(false),
        };
        match $claim {
            Some(claim) => {
                let $ready = $ready.limit(claim);
                $finish
            }
            None => $finish,
        }
    }};
}

impl Library {
    pub(super) fn new(scenario: &Scenario, recorder: &Arc<Recorder>) -> Self {
        let policies = scenario.policies.iter().map(|settings| {
            let recorder = recorder.clone();
            policy(settings).with_listener(move |event| recorder.hear(event.kind()))
        });
        Self {
            policies: policies.collect(),
            limiters: (scenario.limiters.iter().map(|it| (limiter(it), *it))).collect(),
        }
    }

    fn claim(&self, call: Call, request: usize) -> Option<Weighted<'_>> {
        let (limiter, settings) = &self.limiters[call.limiter?];
        let claim = limiter.weight(1 + u32::from(settings.settles.is_some()));
        Some(if settings.per_key {
            claim.key(request % KEYS)
        } else {
            claim
        })
    }

    /// A body of `call` has succeeded.
    pub(super) fn settle(&self, call: Call) {
        if let Some((limiter, settings)) = call.limiter.map(|index| &self.limiters[index])
            && let Some(used) = settings.settles
        {
            limiter.settle(used);
        }
    }

    /// Makes a call, and tells `failed` if it fails.
    pub(super) async fn call<'a>(
        &self,
        call: Call,
        request: usize,
        body: &(dyn Fn() -> Running<'a> + Sync),
        failed: Failed<'_>,
    ) -> Result<(), Fault> {
        let (policy, claim) = (&self.policies[call.policy], self.claim(call, request));
        if call.extra == Some(Extra::Fallback) {
            return match call.limiter.map(|index| &self.limiters[index]) {
                Some((limiter, _)) => {
                    Box::pin(limited_or_default(policy, limiter, body, failed)).await
                }
                None => Box::pin(or_default(policy, body, failed)).await,
            };
        }
        let result = configured!(policy.run(body), call, claim, |run| run.await);
        result.inspect_err(failed).map_err(Failure::flatten)
    }

    pub(super) async fn failover<'a>(
        &self,
        call: Call,
        request: usize,
        targets: usize,
        body: &(dyn Fn(usize) -> Running<'a> + Sync),
        failed: Failed<'_>,
    ) -> Result<(), Fault> {
        let run = self.policies[call.policy].failover(0..targets, body);
        let result = configured!(run, call, self.claim(call, request), |run| run.await);
        result.inspect_err(failed).map_err(Failure::flatten)
    }

    /// `open` takes the number of the item that the stream is to follow.
    pub(super) fn stream<'s, 'a: 's>(
        &'s self,
        call: Call,
        request: usize,
        open: &'s (dyn Fn(usize) -> Opening<'a> + Sync),
        failed: Failed<'s>,
    ) -> BoxStream<'s, Result<usize, Fault>> {
        let (policy, claim) = (&self.policies[call.policy], self.claim(call, request));
        let items = if let Form::Stream { resumes: true, .. } = call.form {
            let items = policy.stream_from(0, open, |item: &usize| Some(*item));
            configured!(items, call, claim, |items| items.boxed())
        } else {
            configured!(policy.stream(|| open(0)), call, claim, |items| items
                .boxed())
        };
        (items.map(move |item| item.inspect_err(failed).map_err(Failure::flatten))).boxed()
    }

    /// Says what has been left behind, once all calls have ended.
    pub(super) async fn comes_to_rest(&self) -> Result<(), &'static str> {
        for (limiter, settings) in &self.limiters {
            let lends = matches!(
                settings.limit,
                Limit::Concurrency(_) | Limit::AdaptiveConcurrency
            );
            let of_keys = (0..KEYS).map(|key| limiter.status_of(key));
            let mut all = of_keys.chain([limiter.status()]);
            if all.any(|status| status.queued() > 0 || lends && status.in_use() > 0) {
                return Err("a limiter does not get back a permit or a place in its queue");
            }
        }
        // Any breaker closes by itself in this time, unless it has a probe in flight.
        tokio::time::sleep(secs(40)).await;
        for policy in &self.policies {
            let of_targets = (0..MOST_TARGETS).filter_map(|target| policy.status_of(&target));
            let mut states = of_targets
                .chain([policy.status()])
                .filter_map(|it| it.breaker());
            if states.any(|state| state != BreakerState::Closed) {
                return Err("a breaker does not get back a probe");
            }
        }
        Ok(())
    }
}

#[resilient(policy = policy, fallback = |failure| use_default(&failure, failed))]
async fn or_default<'a>(
    policy: &Policy,
    body: &(dyn Fn() -> Running<'a> + Sync),
    failed: Failed<'_>,
) -> Result<(), Fault> {
    body().await
}

#[resilient(policy = policy, limit = limiter, fallback = |failure| use_default(&failure, failed))]
async fn limited_or_default<'a>(
    policy: &Policy,
    limiter: &Limiter,
    body: &(dyn Fn() -> Running<'a> + Sync),
    failed: Failed<'_>,
) -> Result<(), Fault> {
    body().await
}

fn use_default(failure: &Failure<Fault>, failed: Failed<'_>) -> Result<(), Fault> {
    failed(failure);
    Ok(())
}

fn policy(settings: &PolicySettings) -> Policy {
    let mut policy = match settings.preset {
        Preset::Default => Policy::builder(),
        Preset::Http => Policy::http(),
        Preset::Batch => Policy::batch(),
        Preset::Forever => Policy::forever(),
    };
    policy = match settings.repeatable {
        Repeatable::Always => policy,
        Repeatable::IfUnsent => policy.repeatable_if_unsent(),
        Repeatable::Never => policy.repeatable(false),
    };
    if !settings.budget {
        policy = policy.no_budget();
    }
    if settings.copies > 1 {
        let hedge = Hedge::new().quantile(0.6).min_delay(ms(1));
        policy = policy.hedge(hedge.max_concurrent(settings.copies));
    }
    if let Some(timeout) = settings.timeout {
        policy = policy.attempt_timeout(timeout);
        if matches!(settings.preset, Preset::Default | Preset::Http) {
            policy = policy.deadline(settings.deadline());
        }
    }
    if let Some(length) = settings.reset_after {
        policy = policy.reset_after(length);
    }
    if let Some(length) = settings.max_pushback {
        policy = policy.max_pushback(length);
    }
    if let Some(length) = settings.idle_timeout {
        policy = policy.idle_timeout(length);
    }
    policy = policy.on_rejection(match settings.waits {
        true => OnRejection::Wait,
        false => OnRejection::Fail,
    });
    let policy = policy.ambient_deadline(settings.ambient_deadline);
    policy.attempts(settings.attempts).build()
}

fn limiter(settings: &LimiterSettings) -> Limiter {
    let limiter = match settings.limit {
        Limit::Concurrency(permits) => Limiter::concurrency(permits),
        Limit::PerSecond(permits) => Limiter::per_second(permits),
        Limit::AdaptiveConcurrency => Limiter::adaptive(),
        Limit::AdaptiveRate => Limiter::adaptive_rate(),
    };
    let limiter = if settings.per_key {
        limiter.per_key()
    } else {
        limiter
    };
    match settings.queue {
        Some(length) => limiter.queue(length),
        None => limiter,
    }
}
