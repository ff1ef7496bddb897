//! Calls that wait: in place of a rejection, or for a pushback.

use std::time::Duration;

use nresilience::{StopReason, WaitReason};
use nresilience_tests::{ms, secs};

use super::breaker::{LONGEST_BREAK, has_answered, may_have_failed};
use super::{Checked, Runs, violation};
use crate::coverage::{Coverage, Situation};
use crate::dependency::Reply;
use crate::scenario::{Call, Kind};
use crate::trace::{Circuit, Moment, Outcome, Span, Trace};

/// How often the first waiter asks, with room for its timers.
const TURN: Duration = ms(150);
/// The waiters of a breaker that has closed leave over this time.
const DEPARTURES: Duration = secs(1);
/// The longest that a waiter which is not being polled holds up the next.
const ABSENCE: Duration = ms(1100);

/// Nor does it use up an attempt without starting a body.
pub(super) fn a_call_that_waits_is_never_rejected(
    runs: &Runs<'_>,
    coverage: &mut Coverage,
) -> Checked {
    let (trace, scenario) = (&runs.with, runs.scenario);
    for (span, call) in trace.calls().filter(|(_, call)| scenario.waits(*call)) {
        let Some(reason) = span.reason else { continue };
        let attempts = scenario.policies[call.policy].attempts as usize;
        let is_wrong = match reason {
            StopReason::DependencyUnavailable | StopReason::BudgetExhausted => true,
            StopReason::AttemptsExhausted if span.safeguard.is_none() => {
                span.children.len() < attempts && !scenario.is_limited(call)
            }
            _ => false,
        };
        if is_wrong {
            return violation(
                Some(span),
                format!("#{} waits, but stops as {reason}", span.step),
            );
        }
    }
    for (span, call) in trace.calls().filter(|(span, _)| !span.waits.is_empty()) {
        let waits_for = |wanted| span.waits.iter().any(|(_, reason)| *reason == wanted);
        coverage.note(Situation::WaitForTheBudget, waits_for(WaitReason::Budget));
        let queued = waits_for(WaitReason::Breaker);
        coverage.note(
            Situation::WaiterDropped,
            queued && span.outcome == Outcome::Dropped,
        );
        coverage.note(Situation::WaitingFailover, queued && call.fails_over());
        let nested = trace.around(span).any(|outer| !outer.waits.is_empty());
        coverage.note(Situation::WaiterInAWaiter, queued && nested);
    }
    Ok(())
}

/// While a call waits for a breaker or a budget, its policy starts a body at least once in each
/// break. After an answer that no failure follows, the breaker's waiters leave within a second.
pub(super) fn waiters_take_turns_and_leave_after_an_answer(
    runs: &Runs<'_>,
    coverage: &mut Coverage,
) -> Checked {
    let (trace, scenario) = (&runs.with, runs.scenario);
    for policy in 0..scenario.policies.len() {
        let steps = scenario
            .program
            .steps()
            .into_iter()
            .filter_map(|step| match step.kind {
                Kind::Call(call) if call.policy == policy => Some((step.id, call)),
                _ => None,
            });
        let steps: Vec<_> = steps.collect();
        // A turn that ends at a limiter leaves no body in the trace.
        if !scenario.policies[policy].waits
            || steps.iter().any(|(_, call)| scenario.is_limited(*call))
        {
            continue;
        }
        let absent = steps
            .iter()
            .filter(|(id, _)| !scenario.unpolled(*id).is_zero());
        let absent: Vec<_> = absent.map(|(id, _)| *id).collect();
        let slack = TURN
            + if absent.is_empty() {
                Duration::ZERO
            } else {
                ABSENCE
            };
        let is_under = |call: Call| call.policy == policy;
        let bodies = trace
            .spans
            .iter()
            .filter(|it| it.body_of().is_some_and(is_under));
        // A break begins when a probe starts, and again when it fails.
        let failures = bodies
            .clone()
            .filter(|body| may_have_failed(body))
            .map(|body| body.ended.time);
        let mut starts: Vec<_> = bodies.map(|body| body.began.time).chain(failures).collect();
        starts.sort();
        let recoveries = Recoveries::of(trace, policy);
        let mut leavers = 0;
        for (span, call) in trace.calls().filter(|(_, call)| is_under(*call)) {
            if absent.contains(&span.step) {
                coverage.note(Situation::WaiterSetAside, !span.waits.is_empty());
                continue;
            }
            for (reason, from, to) in waits(trace, span) {
                let meanwhile = &starts[starts.partition_point(|at| *at < from.time)
                    ..starts.partition_point(|at| *at <= to.time)];
                let times = [&[from.time], meanwhile, &[to.time]].concat();
                let is_idle = |pair: &&[Duration]| pair[1] - pair[0] > LONGEST_BREAK + slack;
                if let Some(idle) = times.windows(2).find(is_idle) {
                    let text = format!(
                        "#{} waits, and p{policy} starts nothing in {idle:?}",
                        span.step
                    );
                    return violation(Some(span), text);
                }
                if reason != WaitReason::Breaker {
                    continue;
                }
                let targets = (0..scenario.step(span.step).children.len()).map(Some);
                let targets: Vec<_> = if call.fails_over() {
                    targets.collect()
                } else {
                    vec![None]
                };
                let recovered = targets
                    .into_iter()
                    .filter_map(|target| recoveries.before(target, to));
                let Some(recovered) = recovered.min() else {
                    continue;
                };
                // A pushback may hold it from the target that answers.
                let is_held = call.fails_over()
                    && trace
                        .children(span)
                        .any(|body| body.outcome == Outcome::Throttled);
                if to.time > recovered.max(from).time + DEPARTURES + slack && !is_held {
                    let (step, to, at) = (span.step, to.time, recovered.time);
                    let text = format!("#{step} waits until {to:?}, after an answer at {at:?}");
                    return violation(Some(span), text);
                }
                leavers += 1;
            }
        }
        coverage.note(Situation::WaitersLeave, leavers >= 20);
    }
    Ok(())
}

/// Each wait of a call for a breaker or a budget, with its start and its end.
fn waits<'t>(
    trace: &'t Trace,
    call: &'t Span,
) -> impl Iterator<Item = (WaitReason, Moment, Moment)> {
    let queued = (call.waits.iter()).filter(|(_, reason)| *reason != WaitReason::Refusal);
    queued.map(move |&(from, reason)| {
        let others = call.waits.iter().map(|(at, _)| *at);
        let next = others.chain(trace.children(call).map(|body| body.began));
        let to = next.filter(|at| *at > from).min();
        (reason, from, to.unwrap_or(call.ended))
    })
}

/// For each breaker of a policy, when it may have failed, and the bodies that answered.
struct Recoveries<'t>(Vec<(Option<usize>, Vec<Moment>, Vec<&'t Span>)>);

impl<'t> Recoveries<'t> {
    fn of(trace: &'t Trace, policy: usize) -> Self {
        let of_circuit = |circuit: Circuit| {
            let mut bodies = trace.bodies_under(circuit);
            let failures = bodies.iter().filter(|body| may_have_failed(body));
            let failures = failures.map(|body| body.ended).collect();
            bodies.retain(|body| has_answered(trace, body));
            (circuit.target, failures, bodies)
        };
        Self(Circuit::all_of(policy).map(of_circuit).collect())
    }

    /// The first answer to a body that began after the last failure before `moment`.
    fn before(&self, target: Option<usize>, moment: Moment) -> Option<Moment> {
        let (_, failures, answers) = self.0.iter().find(|(of, ..)| *of == target)?;
        let failed = *failures[..failures.partition_point(|at| *at < moment)].last()?;
        let later = &answers[answers.partition_point(|body| body.shown() < failed)..];
        let answer = later.iter().find(|body| body.began > failed)?;
        Some(answer.shown()).filter(|at| *at < moment)
    }
}

/// A call sends nothing more to a target during its pushback, and nothing at all after one that
/// is above `max_pushback`.
pub(super) fn a_pushback_is_served_or_ends_the_call(
    runs: &Runs<'_>,
    coverage: &mut Coverage,
) -> Checked {
    let (trace, scenario) = (&runs.with, runs.scenario);
    for (span, call) in trace.calls() {
        let longest = scenario.policies[call.policy].max_pushback;
        for body in trace
            .children(span)
            .filter(|body| body.outcome == Outcome::Throttled)
        {
            let Some(Reply::Throttled {
                pushback: Some(pushback),
                ..
            }) = sole_reply(runs, body)
            else {
                continue;
            };
            let is_too_long = longest.is_some_and(|longest| pushback > longest);
            coverage.note(
                Situation::PushbackTooLong,
                span.reason == Some(StopReason::PushbackTooLong),
            );
            // A hedge that was started earlier may only now get its permit.
            if scenario.is_hedged(call) && scenario.is_limited(call) {
                continue;
            }
            for next in trace.children(span).filter(|next| next.began > body.ended) {
                let is_early = next.began.time < body.ended.time + pushback;
                if next.target() != body.target() {
                    coverage.note(Situation::PushbackLeftForAnotherTarget, is_early);
                // Other targets may take up the time of a failover.
                } else if is_early || is_too_long && !call.fails_over() {
                    let text = format!("#{} does not obey a pushback of {pushback:?}", span.step);
                    return violation(Some(span), text);
                } else {
                    coverage.note(Situation::PushbackServed, true);
                }
            }
        }
    }
    Ok(())
}

/// The reply that ended a body, if all that it does is send messages in turn.
pub(super) fn sole_reply(runs: &Runs<'_>, body: &Span) -> Option<Reply> {
    let children = &runs.scenario.step(body.step).children;
    let is_send = |index: usize| matches!(children[index].kind, Kind::Send(_));
    let only_sends = (body.target()).map_or_else(|| (0..children.len()).all(is_send), is_send);
    runs.with
        .children(body)
        .last()
        .filter(|_| only_sends)?
        .reply()
}
