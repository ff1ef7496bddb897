//! How often work is done within one request.

use std::collections::{BTreeMap, BTreeSet};

use super::{Checked, Runs, violation};
use crate::coverage::{Coverage, Situation};
use crate::scenario::{Kind, Repeatable};
use crate::trace::{Outcome, Part, Span, Trace};

pub(super) fn unrepeatable_work_starts_at_most_once(
    runs: &Runs<'_>,
    coverage: &mut Coverage,
) -> Checked {
    let trace = &runs.with;
    let mut started = BTreeSet::new();
    for body in bodies(runs, Repeatable::Never) {
        if !started.insert((body.request, body.step)) {
            return violation(
                Some(body),
                format!("the body of #{} starts twice", body.step),
            );
        }
        let mut enclosing = trace.around(body).filter(|span| span.body_of().is_some());
        let then_fails = enclosing.any(Span::is_transient);
        coverage.note(Situation::FailureAfterUnrepeatableWork, then_fails);
        let raced = trace.around(body).any(|span| has_race(trace, span));
        coverage.note(Situation::UnrepeatableWorkInARace, raced);
        let late = trace.around(body).any(|span| span.ended < body.began);
        coverage.note(Situation::UnrepeatableWorkInALateTask, late);
    }
    Ok(())
}

/// Only one body of an `"if_unsent"` call may carry out work.
///
/// That is promised for a body that is one message, and for the calls nested in a body. So a
/// message counts if it is all that its innermost call does, and is sent before the body ends.
pub(super) fn if_unsent_work_is_carried_out_at_most_once(
    runs: &Runs<'_>,
    coverage: &mut Coverage,
) -> Checked {
    let trace = &runs.with;
    let alone = single_message_calls(runs);
    let mut done = BTreeSet::new();
    for body in bodies(runs, Repeatable::IfUnsent) {
        let carried_out = trace.within(body).any(|send| {
            send.reply().is_some_and(|reply| reply.is_carried_out())
                && trace[send.parent.unwrap()].body_of().is_some()
                && alone.contains(&trace[send.parent.unwrap()].step)
                && send.began < body.ended
        });
        if carried_out && !done.insert((body.request, body.step)) {
            let text = format!("two bodies of #{} carry out work", body.step);
            return violation(Some(body), text);
        }
        let is_retry = trace[body.parent.unwrap()].children[0] != body.index;
        coverage.note(Situation::UnsentWorkRetried, is_retry);
    }
    Ok(())
}

/// A message under calls of `a`, `b`, ... attempts is sent at most
/// `1 + (a - 1) + (b - 1) + ...` times, apart from retries that paid off.
///
/// A message is sent once, and once more for each repeat of a body around it that sends
/// anything. So it is enough that each call of the program, however often the calls around it
/// run it, makes at most `attempts - 1` such repeats in all. A run of it that ends in an answer
/// does not count, because an enclosing call may rightly retry after that. For the same reason
/// the count starts afresh in each run of a call with a fallback.
pub(super) fn retries_add_up(runs: &Runs<'_>, coverage: &mut Coverage) -> Checked {
    let trace = &runs.with;
    let mut retries = BTreeMap::new();
    for span in &trace.spans {
        let Some(call) = span.call() else { continue };
        let allowed = runs.scenario.policies[call.policy].attempts as usize - 1;
        if span.children.len() > 1 + allowed {
            return violation(Some(span), format!("#{} has too many bodies", span.step));
        }
        let sends = |body: &&Span| trace.within(body).any(|part| part.reply().is_some());
        let made = trace.children(span).filter(sends).count().saturating_sub(1);
        if made == 0 || span.is_answered() {
            continue;
        }
        let scope = trace.around(span).find(|outer| outer.has_fallback());
        let key = (span.request, span.step, scope.map(|outer| outer.index));
        let total = retries.entry(key).or_insert(0);
        *total += made;
        if *total > allowed {
            let step = span.step;
            let text = format!("#{step} retries {total} times in vain, and may {allowed} times");
            return violation(Some(span), text);
        }
        let nested = trace.around(span).any(|outer| outer.call().is_some());
        let dropped = span.outcome == Outcome::Dropped;
        coverage.note(Situation::NestedCallDroppedAsItRetries, nested && dropped);
        let outlives = trace.around(span).any(|outer| outer.ended < span.ended);
        coverage.note(Situation::NestedCallRetriesInALateTask, nested && outlives);
        let raced = trace.around(span).any(|outer| has_race(trace, outer));
        coverage.note(Situation::NestedCallRetriesInARace, raced);
    }
    Ok(())
}

/// Once a call has reached a dependency that is down and has given up, no call around it
/// starts another body. So unless that call was dropped or left behind on its first attempt,
/// the dependency sees exactly the attempts of its own policy.
pub(super) fn no_retry_follows_a_nested_call_that_gave_up(
    runs: &Runs<'_>,
    coverage: &mut Coverage,
) -> Checked {
    let (trace, scenario) = (&runs.with, runs.scenario);
    let alone = single_message_calls(runs);
    for span in &trace.spans {
        let gave_up = span.call().is_some_and(|call| {
            scenario.policies[call.policy].attempts > 1
                && scenario.repeatable(call) == Repeatable::Always
                && alone.contains(&span.step)
                && span.met_failure
                && (span.is_transient() || span.outcome == Outcome::Throttled)
        });
        if !gave_up {
            continue;
        }
        let mut known = span.ended;
        for body in trace.around(span).take_while(|outer| !outer.fell_back()) {
            if body.has_fallback() {
                known = known.max(body.ended);
            }
            let Some(call) = body.body_of() else { continue };
            // A hedge that was started earlier may only now get its permit.
            if body.ended < known || scenario.is_hedged(call) && scenario.is_limited(call) {
                break;
            }
            let outer = &trace[body.parent.unwrap()];
            if trace.children(outer).any(|next| next.began > known) {
                let text = format!("#{} retries after #{} gave up", outer.step, span.step);
                return violation(Some(span), text);
            }
            let mut others = trace.within(body).filter(|other| other.call().is_some());
            let hidden = others.any(|other| other.is_answered() && other.ended > span.ended);
            let fails = body.is_transient();
            coverage.note(Situation::NestedCallGivesUp, fails);
            coverage.note(Situation::SuccessAfterANestedCallGaveUp, fails && hidden);
        }
    }
    Ok(())
}

fn bodies<'r>(runs: &'r Runs<'_>, repeatable: Repeatable) -> impl Iterator<Item = &'r Span> {
    let is_so = move |call| runs.scenario.repeatable(call) == repeatable;
    (runs.with.spans.iter()).filter(move |span| span.body_of().is_some_and(is_so))
}

/// The calls whose body is one message.
fn single_message_calls(runs: &Runs<'_>) -> BTreeSet<usize> {
    let steps = runs.scenario.program.steps().into_iter();
    let calls = steps.filter(|step| matches!(step.kind, Kind::Call(_)));
    let calls = calls.filter(|call| matches!(call.children[0].kind, Kind::Send(_)));
    calls.map(|call| call.id).collect()
}

/// Whether `span` is a call that had two bodies running at once.
fn has_race(trace: &Trace, span: &Span) -> bool {
    let overlap = |pair: &[usize]| trace[pair[1]].began < trace[pair[0]].ended;
    matches!(span.part, Part::Call(_)) && span.children.windows(2).any(overlap)
}
