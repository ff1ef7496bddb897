//! How often work is done within one request.

use std::collections::{BTreeMap, BTreeSet};

use nresilience_tests::secs;

use super::{Checked, Runs, violation};
use crate::coverage::{Coverage, Situation};
use crate::scenario::{Call, Form, Kind, Preset, Repeatable};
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
        for outer in trace.around(body) {
            let Some(call) = outer.body_of() else {
                continue;
            };
            let fails = outer.is_transient();
            let retried =
                (trace.children(&trace[outer.parent.unwrap()])).any(|next| next.began > body.ended);
            coverage.note(
                Situation::WriteStopsAWaiter,
                fails && !retried && runs.scenario.waits(call),
            );
            coverage.note(Situation::WriteStopsAFailover, fails && call.fails_over());
            let advanced = fails && outer.has_advanced();
            coverage.note(Situation::WriteStopsAStream, advanced && call.is_stream());
            coverage.note(Situation::RetryAfterASavedWrite, advanced && retried);
        }
    }
    Ok(())
}

/// Only one body of an `"if_unsent"` call may carry out work.
///
/// That is promised for a body that is one message, and for the calls nested in a body. So a
/// message counts if it is all that its innermost call does, and is sent before the body ends.
/// A call that reports progress goes on from there, so for it each message counts by itself.
pub(super) fn if_unsent_work_is_carried_out_at_most_once(
    runs: &Runs<'_>,
    coverage: &mut Coverage,
) -> Checked {
    let trace = &runs.with;
    let alone = single_message_calls(runs);
    let mut done = BTreeSet::new();
    for body in bodies(runs, Repeatable::IfUnsent) {
        let carried_out = trace.within(body).filter(|send| {
            send.reply().is_some_and(|reply| reply.is_carried_out())
                && trace[send.parent.unwrap()].body_of().is_some()
                && alone.contains(&trace[send.parent.unwrap()].step)
                && send.began < body.ended
        });
        let is_staged = body.body_of().is_some_and(|call| call.form == Form::Staged);
        let work: BTreeSet<_> = carried_out
            .map(|send| is_staged.then_some(send.step))
            .collect();
        if !(work.into_iter()).all(|work| done.insert((body.request, body.step, work))) {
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
/// the count starts afresh in each run of a call with a fallback, and in each attempt of one that
/// waits.
pub(super) fn retries_add_up(runs: &Runs<'_>, coverage: &mut Coverage) -> Checked {
    let trace = &runs.with;
    let mut retries = BTreeMap::new();
    for span in &trace.spans {
        let Some(call) = span.call() else { continue };
        let allowed = runs.scenario.policies[call.policy].attempts as usize - 1;
        let counted = counted_bodies(runs, span, call);
        if counted.iter().any(|bodies| bodies.len() > 1 + allowed) {
            return violation(Some(span), format!("#{} has too many bodies", span.step));
        }
        let beyond = span.children.len() > 1 + allowed;
        let advanced = trace.children(span).any(Span::has_advanced);
        coverage.note(Situation::ProgressRestartsTheCount, beyond && advanced);
        coverage.note(
            Situation::LongAttemptRestartsTheCount,
            beyond && !advanced && counted.len() > 1,
        );
        coverage.note(
            Situation::RefusalsUseNoAttempt,
            beyond && counted.len() == 1,
        );
        let sends = |body: &&&Span| trace.within(body).any(|part| part.reply().is_some());
        let made = counted
            .last()
            .unwrap()
            .iter()
            .filter(sends)
            .count()
            .saturating_sub(1);
        if made == 0 || span.is_answered() || !span.items.is_empty() {
            continue;
        }
        let waits = |outer: &Span| outer.body_of().is_some_and(|it| runs.scenario.waits(it));
        let scope = (trace.around(span)).find(|outer| outer.has_fallback() || waits(outer));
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

/// The bodies of a call that use an attempt, in groups. Progress begins a new group, as does
/// a body that lasts for `reset_after`, and the copies beside those are left out.
fn counted_bodies<'r>(runs: &'r Runs<'_>, span: &'r Span, call: Call) -> Vec<Vec<&'r Span>> {
    let settings = &runs.scenario.policies[call.policy];
    let reset_after = settings
        .reset_after
        .or((settings.preset == Preset::Forever).then_some(secs(60)));
    let (mut groups, mut restarted) = (vec![Vec::new()], span.began);
    // A hedge that was started before then may only later get its permit.
    let most_queued = (settings.copies - 1) * u32::from(runs.scenario.is_limited(call));
    let mut queued = 0;
    for body in runs.with.children(span) {
        if body.has_advanced() || reset_after.is_some_and(|least| body.took() >= least) {
            groups.push(Vec::new());
            (restarted, queued) = (restarted.max(body.ended), most_queued);
        } else if body.began < restarted || queued > 0 {
            queued = queued.saturating_sub(1);
            continue;
        }
        if !(settings.waits && body.outcome == Outcome::Refused) {
            groups.last_mut().unwrap().push(body);
        }
    }
    groups
}

/// Once a call has reached a dependency that is down and has given up, no call around it
/// starts another body. So unless that call was dropped or left behind on its first attempt,
/// the dependency sees exactly the attempts of its own policy.
///
/// A call that waits may retry, and so may one that has made progress since. A failover may go
/// on to the targets that it has not tried, where the calls inside it do not retry.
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
            let mut later = trace
                .children(outer)
                .filter(|next| next.began > known)
                .peekable();
            let mut progress = trace.children(outer).flat_map(|body| &body.progress);
            let is_saved = call.form == Form::Staged && progress.any(|at| *at > span.ended);
            if scenario.waits(call) || is_saved {
                coverage.note(
                    Situation::WaiterOutlastsNestedRetries,
                    !is_saved && later.peek().is_some(),
                );
                continue;
            }
            let moves_on = |next: &Span| {
                let mut earlier = trace
                    .children(outer)
                    .take_while(|it| it.index != next.index);
                let mut nested = trace.within(next).filter(|it| it.call().is_some());
                call.fails_over()
                    && earlier.all(|it| it.target() != next.target())
                    && nested.all(|it| !repeats_a_failure(trace, it))
            };
            coverage.note(
                Situation::FailoverAfterNestedRetries,
                call.fails_over() && later.peek().is_some(),
            );
            if !later.all(moves_on) {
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

/// Whether a call starts a body after one whose message failed.
fn repeats_a_failure(trace: &Trace, call: &Span) -> bool {
    let mut bodies = trace
        .children(call)
        .skip_while(|body| body.outcome != Outcome::Failed);
    bodies.nth(1).is_some()
}

fn bodies<'r>(runs: &'r Runs<'_>, repeatable: Repeatable) -> impl Iterator<Item = &'r Span> {
    let is_so = move |call| runs.scenario.repeatable(call) == repeatable;
    (runs.with.spans.iter()).filter(move |span| span.body_of().is_some_and(is_so))
}

/// The calls whose body is one message, or one between each progress and the next.
fn single_message_calls(runs: &Runs<'_>) -> BTreeSet<usize> {
    let steps = runs.scenario.program.steps().into_iter();
    let calls = steps.filter(|step| matches!(step.kind, Kind::Call(call) if !call.is_stream()));
    let calls = calls
        .filter(|call| (call.children.iter()).all(|child| matches!(child.kind, Kind::Send(_))));
    calls.map(|call| call.id).collect()
}

/// Whether `span` is a call that had two bodies running at once.
fn has_race(trace: &Trace, span: &Span) -> bool {
    let overlap = |pair: &[usize]| trace[pair[1]].began < trace[pair[0]].ended;
    matches!(span.part, Part::Call(_)) && span.children.windows(2).any(overlap)
}
