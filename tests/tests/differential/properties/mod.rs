//! What must hold for every scenario.

mod breaker;
mod comparison;
mod failover;
mod progress;
mod repeating;
mod waiting;

use nresilience::StopReason;

use crate::coverage::{Coverage, Situation};
use crate::run;
use crate::scenario::{Limit, Scenario};
use crate::trace::{Outcome, Span, Trace};

/// A scenario, and what happened in its two runs.
pub(crate) struct Runs<'s> {
    pub(crate) scenario: &'s Scenario,
    pub(crate) with: Trace,
    pub(crate) without: Trace,
}

impl<'s> Runs<'s> {
    pub(crate) fn of(scenario: &'s Scenario) -> Self {
        Self {
            scenario,
            with: run::with_library(scenario),
            without: run::without_library(scenario),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Violation {
    pub(crate) text: String,
    /// The request that shows it best.
    pub(crate) request: Option<usize>,
}

type Checked = Result<(), Violation>;

fn violation(span: Option<&Span>, text: String) -> Checked {
    let request = span.map(|span| span.request);
    Err(Violation { text, request })
}

/// Checks the runs, and notes each situation in which it had something to check.
pub(crate) type Property = fn(&Runs<'_>, &mut Coverage) -> Checked;

macro_rules! named {
    ($($module:ident::$name:ident,)*) => { &[$((stringify!($name), $module::$name)),*] };
}

pub(crate) const ALL: &[(&str, Property)] = named![
    self::nothing_panics_hangs_or_leaks,
    repeating::unrepeatable_work_starts_at_most_once,
    repeating::if_unsent_work_is_carried_out_at_most_once,
    repeating::retries_add_up,
    repeating::no_retry_follows_a_nested_call_that_gave_up,
    breaker::only_an_outage_causes_rejections,
    breaker::rejections_end_soon_after_failures_do,
    breaker::an_outage_opens_the_breaker,
    comparison::a_request_that_meets_no_failure_is_unchanged,
    comparison::an_overloaded_queue_completes_its_capacity,
    waiting::a_call_that_waits_is_never_rejected,
    waiting::waiters_take_turns_and_leave_after_an_answer,
    waiting::a_pushback_is_served_or_ends_the_call,
    progress::the_retry_after_progress_is_free,
    progress::a_stream_gives_each_item_once_and_in_order,
    failover::a_failover_reaches_a_healthy_target,
];

fn nothing_panics_hangs_or_leaks(runs: &Runs<'_>, coverage: &mut Coverage) -> Checked {
    for (span, call) in runs.with.calls() {
        let Some(limiter) = call.limiter.map(|index| runs.scenario.limiters[index]) else {
            continue;
        };
        let first = runs.with.children(span).next();
        let is_held_up =
            first.is_none_or(|body| body.began.time > span.began.time) && span.waits.is_empty();
        let is_held_up = is_held_up && span.reason != Some(StopReason::DependencyUnavailable);
        let settled = limiter.settles.is_some() && span.outcome == Outcome::Ok && !call.is_stream();
        coverage.note(Situation::WeightSettled, is_held_up && settled);
        coverage.note(Situation::LimitedByKey, is_held_up && limiter.per_key);
        coverage.note(
            Situation::LimitedByAnAdaptiveRate,
            is_held_up && limiter.limit == Limit::AdaptiveRate,
        );
        let is_abandoned = span.outcome == Outcome::Dropped && !span.items.is_empty();
        coverage.note(Situation::StreamDroppedWithPermits, is_abandoned);
    }
    match runs.with.breakdown.or(runs.without.breakdown) {
        Some(how) => violation(None, how.into()),
        None => Ok(()),
    }
}
