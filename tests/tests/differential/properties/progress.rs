//! Calls that go on from where they stopped.

use nresilience::{Safeguard, StopReason};
use nresilience_tests::ms;

use super::waiting::sole_reply;
use super::{Checked, Runs, violation};
use crate::coverage::{Coverage, Situation};
use crate::scenario::Repeatable;
use crate::trace::Outcome;

/// Neither the attempts nor the budget stop a call right after progress, and its retry waits at
/// least 100 ms. Once a body has made progress, only one copy goes on.
pub(super) fn the_retry_after_progress_is_free(
    runs: &Runs<'_>,
    coverage: &mut Coverage,
) -> Checked {
    let (trace, scenario) = (&runs.with, runs.scenario);
    for (span, call) in trace.calls() {
        for body in trace.children(span).filter(|body| body.has_advanced()) {
            let first = body.progress[0];
            let others = || {
                trace
                    .children(span)
                    .filter(|other| other.index != body.index)
            };
            let mut rivals = others()
                .filter(|it| it.ended > first && it.began < body.ended)
                .peekable();
            coverage.note(Situation::ProgressInARace, rivals.peek().is_some());
            // It has itself lost, if a copy had reached a write.
            if body.ended.time > first.time && rivals.any(|rival| rival.ended.time > first.time) {
                return violation(
                    Some(span),
                    format!("a copy of #{} outlasts progress", span.step),
                );
            }
            let next = others().find(|other| other.began > body.ended);
            if next.is_some_and(|next| next.began.time < body.ended.time + ms(100)) {
                return violation(
                    Some(span),
                    format!("#{} retries at once after progress", span.step),
                );
            }
            let may_retry = scenario.policies[call.policy].attempts > 1
                && scenario.repeatable(call) == Repeatable::Always
                && !scenario.is_limited(call)
                && sole_reply(runs, body).is_some();
            let is_denied = match span.reason {
                Some(StopReason::AttemptsExhausted) => {
                    span.safeguard != Some(Safeguard::ParallelRetries)
                }
                reason => reason == Some(StopReason::BudgetExhausted),
            };
            if may_retry && next.is_none() && is_denied {
                return violation(
                    Some(span),
                    format!("#{} gives up right after progress", span.step),
                );
            }
        }
    }
    Ok(())
}

/// A stream that succeeds gives them all. One that does not resume is not reopened after an item.
pub(super) fn a_stream_gives_each_item_once_and_in_order(
    runs: &Runs<'_>,
    coverage: &mut Coverage,
) -> Checked {
    let trace = &runs.with;
    for (span, call) in trace.calls().filter(|(_, call)| call.is_stream()) {
        let count = match span.outcome {
            Outcome::Ok => runs.scenario.step(span.step).children.len() - 1,
            _ => trace.children(span).map(|body| body.progress.len()).sum(),
        };
        if !span.items.iter().copied().eq(1..=count) {
            let text = format!(
                "#{} gives the items {:?}, of {count}",
                span.step, span.items
            );
            return violation(Some(span), text);
        }
        let mut bodies = trace
            .children(span)
            .skip_while(|body| body.progress.is_empty());
        let is_reopened = bodies.nth(1).is_some();
        if is_reopened && !call.resumes() {
            return violation(
                Some(span),
                format!("#{} is reopened after an item", span.step),
            );
        }
        coverage.note(
            Situation::StreamResumed,
            is_reopened && span.outcome == Outcome::Ok,
        );
        coverage.note(
            Situation::StreamCutAfterAnItem,
            span.safeguard == Some(Safeguard::NotResumable),
        );
    }
    Ok(())
}
