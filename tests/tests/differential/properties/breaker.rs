//! When the default breaker rejects calls, and when it must not.
//!
//! A policy's dependency is all that its bodies do. The trace cannot always say whether a
//! body counts as a failure, so each property takes the doubt in the library's favour.

use std::collections::BTreeSet;
use std::time::Duration;

use nresilience::StopReason;
use nresilience_tests::{ms, secs};

use super::{Checked, Runs, violation};
use crate::coverage::{Coverage, Situation};
use crate::scenario::{Call, Kind};
use crate::trace::{Circuit, Outcome, Part, Span, Trace};

/// A breaker opens after this many failures over this long, with no answer among them.
const OUTAGE: (usize, Duration) = (20, secs(1));
/// Failures this far apart do not add up.
const QUIET: Duration = secs(30);
const SHORTEST_BREAK: Duration = ms(500);
pub(super) const LONGEST_BREAK: Duration = secs(2);
/// A break ends early after this many rejections.
const REJECTIONS_IN_A_BREAK: usize = 50;
/// How long probes that show nothing keep a breaker open.
const INCONCLUSIVE: Duration = secs(5);

pub(super) fn may_have_failed(body: &Span) -> bool {
    let is_cut_short = body.is_transient() || body.outcome == Outcome::Dropped;
    body.met_failure && is_cut_short && body.progress.is_empty()
}

/// It gave a dependency's transient error, or it hung for over half of its time and a timeout
/// cut it, or it passed on the timeout of a call whose every body did.
fn has_failed(runs: &Runs<'_>, body: &Span) -> bool {
    let trace = &runs.with;
    if !body.progress.is_empty() {
        return false;
    }
    if body.outcome == Outcome::TimedOut {
        let mut nested = trace.children(body).flat_map(|call| trace.children(call));
        let is_blamed = |inner: &Span| inner.body_of().is_some() && has_failed(runs, inner);
        let mut calls = trace.children(body).filter_map(Span::call);
        let is_plain = body.children.len() == 1 && calls.any(|c| !runs.scenario.is_limited(c));
        return is_plain && nested.all(is_blamed);
    }
    if body.outcome != Outcome::Dropped {
        return body.outcome == Outcome::Failed;
    }
    let same_task = trace.around(body);
    let same_task = same_task.take_while(|span| !matches!(span.part, Part::Task { .. }));
    let timeouts = [body].into_iter().chain(same_task).filter_map(|span| {
        let Part::Body { call, expires, .. } = span.part else {
            return None;
        };
        // A result elsewhere may make the program drop it just as a timeout falls due.
        let cutter = &trace[span.parent?];
        let went_on = cutter.outcome != Outcome::Dropped || cutter.ended.time > expires;
        let has_cut = expires <= body.ended.time && span.outcome == Outcome::Dropped && went_on;
        let mut results = trace
            .within(span)
            .filter(|it| it.outcome != Outcome::Dropped);
        let has_cut = has_cut && results.all(|result| result.ended.time != expires);
        // Progress and an open stream move the timeout.
        let moves =
            |it: &Span| !it.progress.is_empty() || it.body_of().is_some_and(Call::is_stream);
        let has_cut = has_cut && !trace.within(span).any(moves);
        has_cut.then(|| runs.scenario.policies[call.policy].attempt_timeout())
    });
    let only_sends = trace.children(body).all(|child| child.reply().is_some());
    only_sends
        && !body.body_of().is_some_and(Call::is_stream)
        && timeouts
            .max()
            .is_some_and(|timeout| body.took() > timeout / 2)
}

/// It made progress, or gave an answer and had not already lost a race.
pub(super) fn has_answered(trace: &Trace, body: &Span) -> bool {
    let call = &trace[body.parent.unwrap()];
    let has_won = (call.ended.time, call.outcome) == (body.ended.time, body.outcome);
    !body.progress.is_empty() || body.is_answered() && has_won
}

/// The first of `failures` at which they amount to an outage.
fn opening<'t>(failures: &[&'t Span]) -> Option<&'t Span> {
    let start = failures.first()?.ended.time;
    let mut enough = failures.iter().skip(OUTAGE.0 - 1).copied();
    enough.find(|failure| failure.ended.time >= start + OUTAGE.1)
}

/// A dependency that never failed is never rejected, nor is one that answers between its
/// failures. And the budget never stops a call that was only refused.
pub(super) fn only_an_outage_causes_rejections(
    runs: &Runs<'_>,
    coverage: &mut Coverage,
) -> Checked {
    let trace = &runs.with;
    for (policy, settings) in runs.scenario.policies.iter().enumerate() {
        let circuit = Circuit::of_policy(policy);
        let mut bodies = trace.bodies_under(circuit);
        bodies.retain(|body| has_answered(trace, body) || may_have_failed(body));
        let outage = bodies
            .split(|body| has_answered(trace, body))
            .find_map(opening);
        if let Some(rejection) = trace.rejections_by(circuit).next().map(|it| it.at)
            && outage.is_none_or(|opened| rejection < opened.ended)
        {
            let text = format!("p{policy} rejects at {:?} with no outage", rejection.time);
            return violation(None, text);
        }
        let starved = trace.calls_under(circuit).find(|call| {
            let only_refused = trace.children(call).all(|b| b.outcome == Outcome::Refused);
            call.reason == Some(StopReason::BudgetExhausted) && only_refused
        });
        if let Some(call) = starved {
            let text = format!("the budget stops #{}, which was only refused", call.step);
            return violation(Some(call), text);
        }
        if settings.has_breaker() && outage.is_none() {
            let count = |outcome| bodies.iter().filter(|b| b.outcome == outcome).count();
            let (errors, not_found) = (count(Outcome::Failed), count(Outcome::NotFound));
            let among_404s = errors >= OUTAGE.0 && not_found > 2 * errors;
            coverage.note(Situation::ErrorsAmongNotFound, among_404s);
            let is_blameless = bodies.iter().all(|body| body.is_answered());
            let cut = |call: &&Span| call.outcome == Outcome::Dropped;
            let cuts = trace.calls_under(circuit).filter(cut).count();
            coverage.note(Situation::HealthyCallsCut, is_blameless && cuts >= OUTAGE.0);
            let beside_outage = is_blameless && !trace.rejections.is_empty();
            coverage.note(Situation::HealthyBesideAnOutage, beside_outage);
        }
    }
    Ok(())
}

/// After the last failure, the first answer to a new call ends the rejections. With no answer,
/// they end within a break, the time that probes may show nothing, and one call in flight.
pub(super) fn rejections_end_soon_after_failures_do(
    runs: &Runs<'_>,
    coverage: &mut Coverage,
) -> Checked {
    let trace = &runs.with;
    for policy in 0..runs.scenario.policies.len() {
        let circuit = Circuit::of_policy(policy);
        let rejections: Vec<_> = trace.rejections_by(circuit).map(|it| it.at).collect();
        if rejections.is_empty() {
            continue;
        }
        let bodies = trace.bodies_under(circuit);
        let calls: Vec<_> = trace.calls_under(circuit).collect();
        let failures = bodies.iter().filter(|body| may_have_failed(body));
        let failures: Vec<_> = failures.map(|body| body.ended).collect();
        let last_failure = |at| failures[..failures.partition_point(|f| *f < at)].last();
        for group in rejections.chunk_by(|&a, &b| last_failure(a) == last_failure(b)) {
            let rejected = group[group.len() - 1];
            let Some(&failed) = last_failure(rejected) else {
                continue;
            };
            let is_new = |body: &Span| trace[body.parent.unwrap()].began > failed;
            let answer = bodies.iter().find(|b| has_answered(trace, b) && is_new(b));
            let (at, since) = (rejected.time, failed.time);
            if let Some(answer) = answer.filter(|answer| answer.shown() < rejected) {
                let answered = answer.shown().time;
                let text = format!(
                    "p{policy} rejects at {at:?}, after an answer at {answered:?} and no failure \
                     since {since:?}"
                );
                return violation(Some(answer), text);
            }
            let after_break = |call: &&&Span| call.began.time > since + LONGEST_BREAK;
            if let Some(probe) = calls.iter().find(after_break) {
                coverage.note(Situation::ProbesShowNothing, probe.began < rejected);
                let meanwhile = calls
                    .iter()
                    .filter(|c| c.ended > failed && c.began < rejected);
                let longest = meanwhile.map(|call| call.took()).max().unwrap_or_default();
                if at > probe.began.time + INCONCLUSIVE + longest {
                    let text =
                        format!("p{policy} rejects at {at:?}, with no failure since {since:?}");
                    return violation(Some(probe), text);
                }
            }
            if Some(&failed) == failures.last() {
                note_recovery(runs, policy, answer.copied(), coverage);
            }
        }
    }
    Ok(())
}

fn note_recovery(runs: &Runs<'_>, policy: usize, answer: Option<&Span>, coverage: &mut Coverage) {
    let uses_policy = |kind| matches!(kind, Kind::Call(call) if call.policy == policy);
    for step in runs.scenario.program.steps() {
        let users = (step.children.iter()).filter(|child| child.has(uses_policy));
        let users = users.count();
        coverage.note(
            Situation::RecoveryOfNestedCalls,
            uses_policy(step.kind) && users > 0,
        );
        coverage.note(
            Situation::RecoveryUnderTryJoin,
            step.kind == Kind::TryJoin && users > 1,
        );
    }
    let outcome = answer.map(|answer| answer.outcome);
    coverage.note(Situation::Recovery, outcome == Some(Outcome::Ok));
    coverage.note(
        Situation::RecoveryByNotFound,
        outcome == Some(Outcome::NotFound),
    );
}

/// While every body fails, the breaker opens, and then lets through only its probes: one for
/// each break. Bodies that a request starts as part of one probe count once.
pub(super) fn an_outage_opens_the_breaker(runs: &Runs<'_>, coverage: &mut Coverage) -> Checked {
    let (trace, scenario) = (&runs.with, runs.scenario);
    for circuit in (0..scenario.policies.len()).flat_map(Circuit::all_of) {
        let (policy, settings) = (circuit.policy, &scenario.policies[circuit.policy]);
        // A probe that a limiter refuses shows nothing, and leaves no body in the trace.
        let mut calls = scenario.program.calls();
        if !settings.has_breaker()
            || calls.any(|call| call.policy == policy && scenario.is_limited(call))
        {
            continue;
        }
        let bodies = trace.bodies_under(circuit);
        let (failed, others): (Vec<_>, Vec<_>) = bodies.iter().partition(|b| has_failed(runs, b));
        let others_before =
            |body: &Span| others.partition_point(|o: &&Span| o.shown() < body.ended);
        let same_streak = |a: &&Span, b: &&Span| {
            others_before(a) == others_before(b) && b.ended.time < a.ended.time + QUIET
        };
        for streak in failed.chunk_by(same_streak) {
            // Only the time in which no other kind of body was running is beyond doubt.
            let (earlier, later) = others.split_at(others_before(streak[0]));
            let from = earlier.iter().map(|body| body.ended).max();
            let until = later.iter().map(|body| body.began).min();
            let fresh = streak.iter().filter(|body| Some(body.began) > from);
            let fresh: Vec<_> = fresh.copied().collect();
            let Some(opened) = opening(&fresh) else {
                continue;
            };
            let last = fresh[fresh.len() - 1].ended;
            let open = opened.ended..until.map_or(last, |until| until.min(last));
            let probes = fresh.iter().filter(|body| open.contains(&body.began));
            let probes = probes.filter(|body| {
                let mut around = trace
                    .around(body)
                    .filter_map(|it| Some((it.body_of()?, it.target())));
                around.all(|(call, target)| {
                    Circuit {
                        policy: call.policy,
                        target,
                    } != circuit
                })
            });
            let probes: BTreeSet<_> = probes.map(|body| (body.request, body.began.time)).collect();
            let rejections = match circuit.target {
                // A waiter shortens no break.
                None => (trace.rejections_by(circuit))
                    .filter(|it| !it.waits && open.contains(&it.at))
                    .count(),
                // A failover may skip the target before each body, and once more as it gives up.
                Some(_) if settings.waits => 0,
                Some(_) => (trace.calls_under(circuit))
                    .filter(|call| call.ended > open.start && call.began < open.end)
                    .map(|call| call.children.len() + 1)
                    .sum(),
            };
            let length = open.end.time.saturating_sub(open.start.time);
            // The library may count failures that are in doubt here, and so open sooner.
            let allowed = 1
                + rejections / REJECTIONS_IN_A_BREAK
                + length.div_duration_f64(SHORTEST_BREAK) as usize;
            if probes.len() > allowed {
                let (count, from) = (probes.len(), open.start.time);
                let text = format!(
                    "p{policy} lets {count} attempts through in the {length:?} from {from:?}, \
                     and may {allowed}"
                );
                return violation(Some(opened), text);
            }
            let unprotected = runs.without.calls_under(circuit);
            let during = open.start.time..open.end.time;
            let unprotected = unprotected.filter(|call| during.contains(&call.began.time));
            let spared = unprotected.count() > 3 * allowed;
            let hangs = opened.outcome == Outcome::Dropped;
            coverage.note(Situation::SparedWhileFailingFast, spared && !hangs);
            coverage.note(Situation::SparedWhileHanging, spared && hangs);
            coverage.note(Situation::SparedByWaiters, spared && settings.waits);
            coverage.note(Situation::TargetSpared, spared && circuit.target.is_some());
        }
    }
    Ok(())
}
