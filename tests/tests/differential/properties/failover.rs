//! Which target a call goes to.

use std::collections::BTreeMap;

use nresilience::{Safeguard, StopReason, WaitReason};

use super::{Checked, Runs, violation};
use crate::coverage::{Coverage, Situation};
use crate::trace::{Moment, Outcome, Span};

/// While a failover has not tried a target that has never failed, it does not skip that target,
/// try another again, pause or wait for a breaker. It stops only for its attempts, its budget,
/// its deadline, a permanent error, or what must not be repeated.
pub(super) fn a_failover_reaches_a_healthy_target(
    runs: &Runs<'_>,
    coverage: &mut Coverage,
) -> Checked {
    let (trace, scenario) = (&runs.with, runs.scenario);
    // When each target of each policy first gave a reason to avoid it.
    let mut troubled = BTreeMap::<_, Moment>::new();
    for body in &trace.spans {
        if let (Some(call), Some(target)) = (body.body_of(), body.target())
            && !body.is_answered()
            && (body.met_failure || body.outcome != Outcome::Dropped)
        {
            let since = troubled.entry((call.policy, target)).or_insert(body.ended);
            *since = body.ended.min(*since);
        }
    }
    for (span, call) in trace.calls().filter(|(_, call)| call.fails_over()) {
        if scenario.is_limited(call) {
            continue;
        }
        let bodies: Vec<_> = trace.children(span).collect();
        let targets = scenario.step(span.step).children.len();
        let healthy_at = |moment: Moment| {
            let is_tried =
                |target| (bodies.iter()).any(|b| b.began < moment && b.target() == Some(target));
            let is_well =
                |target| (troubled.get(&(call.policy, target))).is_none_or(|since| *since > moment);
            (0..targets).find(|target| !is_tried(*target) && is_well(*target))
        };
        let broken = |what: &str, target| {
            let text = format!("#{} {what}, and has not tried target {target}", span.step);
            violation(Some(span), text)
        };
        for (number, body) in bodies.iter().enumerate() {
            let Some(healthy) = healthy_at(body.began) else {
                continue;
            };
            let earlier = &bodies[..number];
            if body.target() > Some(healthy)
                || earlier.iter().any(|it| it.target() == body.target())
            {
                return broken("goes to another target", healthy);
            }
            let due = earlier
                .iter()
                .map(|it| it.ended)
                .max()
                .unwrap_or(span.began);
            let waits_for_budget =
                (span.waits.iter()).any(|(_, reason)| *reason == WaitReason::Budget);
            if body.began.time > due.time + scenario.unpolled(span.step) && !waits_for_budget {
                return broken("pauses", healthy);
            }
        }
        let is_early = match (span.reason, span.safeguard) {
            (Some(StopReason::DependencyUnavailable | StopReason::PushbackTooLong), _) => true,
            (_, Some(Safeguard::NestedRetries | Safeguard::NestedRefusal)) => true,
            (Some(StopReason::AttemptsExhausted), None) => {
                bodies.len() < scenario.policies[call.policy].attempts as usize
            }
            _ => false,
        };
        if let Some(healthy) = healthy_at(span.ended).filter(|_| is_early) {
            return broken("gives up", healthy);
        }
        if span.outcome == Outcome::Ok {
            let moved = bodies.last().unwrap().target() != bodies[0].target();
            coverage.note(
                Situation::FailoverSucceedsElsewhere,
                moved && bodies[0].is_transient(),
            );
            coverage.note(
                Situation::FailoverSkipsATarget,
                bodies[0].target() > Some(0),
            );
            let races = |pair: &[&Span]| pair[1].began < pair[0].ended;
            coverage.note(Situation::FailoverHedged, bodies.windows(2).any(races));
        }
    }
    Ok(())
}
