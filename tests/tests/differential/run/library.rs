//! What the run with the library adds: policies, limiters and calls under them.

use std::sync::Arc;

use nresilience::{EventKind, Failure, Hedge, Limiter, Policy, StopReason, resilient};
use nresilience_tests::ms;

use super::recorder::Recorder;
use super::{Fault, Running};
use crate::scenario::{Call, Extra, Limit, LimiterSettings, PolicySettings, Repeatable, Scenario};

pub(super) struct Library {
    policies: Vec<Policy>,
    limiters: Vec<Limiter>,
}

impl Library {
    pub(super) fn new(scenario: &Scenario, recorder: &Arc<Recorder>) -> Self {
        let policies = scenario.policies.iter().enumerate();
        let policies = policies.map(|(index, settings)| {
            let recorder = recorder.clone();
            policy(settings).with_listener(move |event| {
                if let EventKind::Rejected { reason, .. } = event.kind()
                    && reason == StopReason::DependencyUnavailable
                {
                    recorder.rejected(index);
                }
            })
        });
        Self {
            policies: policies.collect(),
            limiters: scenario.limiters.iter().map(limiter).collect(),
        }
    }

    /// Makes a call, and tells `failed` why it stopped if it fails.
    pub(super) async fn call<'a>(
        &self,
        call: Call,
        body: &(dyn Fn() -> Running<'a> + Sync),
        failed: &(dyn Fn(StopReason) + Sync),
    ) -> Result<(), Fault> {
        let policy = &self.policies[call.policy];
        let limiter = call.limiter.map(|index| &self.limiters[index]);
        let run = policy.run(body);
        let run = match call.extra {
            None => run,
            Some(Extra::Repeatable(Repeatable::Always)) => run.repeatable(true),
            Some(Extra::Repeatable(Repeatable::IfUnsent)) => run.repeatable_if_unsent(),
            Some(Extra::Repeatable(Repeatable::Never)) => run.repeatable(false),
            Some(Extra::Fallback) => {
                return match limiter {
                    Some(limiter) => {
                        Box::pin(limited_or_default(policy, limiter, body, failed)).await
                    }
                    None => Box::pin(or_default(policy, body, failed)).await,
                };
            }
        };
        let result = match limiter {
            Some(limiter) => run.limit(limiter).await,
            None => run.await,
        };
        (result.inspect_err(|failure| failed(failure.reason()))).map_err(Failure::flatten)
    }

    /// Whether every permit that is lent, and every place in a queue, has come back.
    pub(super) fn is_idle(&self, scenario: &Scenario) -> bool {
        (self.limiters.iter().zip(&scenario.limiters)).all(|(limiter, settings)| {
            let lends = matches!(settings.limit, Limit::Concurrency(_));
            limiter.queued() == 0 && !(lends && limiter.in_use() > 0)
        })
    }
}

#[resilient(policy = policy, fallback = |failure| use_default(&failure, failed))]
async fn or_default<'a>(
    policy: &Policy,
    body: &(dyn Fn() -> Running<'a> + Sync),
    failed: &(dyn Fn(StopReason) + Sync),
) -> Result<(), Fault> {
    body().await
}

#[resilient(policy = policy, limit = limiter, fallback = |failure| use_default(&failure, failed))]
async fn limited_or_default<'a>(
    policy: &Policy,
    limiter: &Limiter,
    body: &(dyn Fn() -> Running<'a> + Sync),
    failed: &(dyn Fn(StopReason) + Sync),
) -> Result<(), Fault> {
    body().await
}

fn use_default(failure: &Failure<Fault>, failed: &dyn Fn(StopReason)) -> Result<(), Fault> {
    failed(failure.reason());
    Ok(())
}

fn policy(settings: &PolicySettings) -> Policy {
    let mut policy = match settings.breaker {
        true => Policy::http(),
        false => Policy::builder(),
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
        policy = (policy.attempt_timeout(timeout)).deadline(settings.deadline());
    }
    let policy = policy.ambient_deadline(settings.ambient_deadline);
    policy.attempts(settings.attempts).build()
}

fn limiter(settings: &LimiterSettings) -> Limiter {
    let limiter = match settings.limit {
        Limit::Concurrency(permits) => Limiter::concurrency(permits),
        Limit::PerSecond(permits) => Limiter::per_second(permits),
    };
    match settings.queue {
        Some(length) => limiter.queue(length),
        None => limiter,
    }
}
