//! What must hold for every scenario.

mod breaker;
mod comparison;
mod repeating;

use crate::coverage::Coverage;
use crate::run;
use crate::scenario::Scenario;
use crate::trace::{Span, Trace};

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
];

fn nothing_panics_hangs_or_leaks(runs: &Runs<'_>, _: &mut Coverage) -> Checked {
    match runs.with.breakdown.or(runs.without.breakdown) {
        Some(how) => violation(None, how.into()),
        None => Ok(()),
    }
}
