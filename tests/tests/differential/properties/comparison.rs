//! The run with the library against the run without.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{Checked, Runs, violation};
use crate::coverage::{Coverage, Situation};
use crate::dependency::Reply;
use crate::scenario::{AMPLE, Call, Form, Kind, Limit, LimiterSettings};
use crate::trace::{Outcome, Span, Trace};

/// A request that meets no failure, no full limiter and no open breaker succeeds with the
/// library if it does without. Unless the program leaves it to a race, it also does the same
/// work. Unless it is hedged, it takes the same time.
///
/// The properties of the breaker say when one may be open, and those of failover when a call
/// may skip its first target.
pub(super) fn a_request_that_meets_no_failure_is_unchanged(
    runs: &Runs<'_>,
    coverage: &mut Coverage,
) -> Checked {
    let (scenario, program) = (runs.scenario, &runs.scenario.program);
    if program.calls().any(|call| scenario.is_limited(call)) {
        return Ok(());
    }
    let races = program.has(|kind| match kind {
        Kind::Call(call) => call.fails_over() && scenario.is_hedged(call),
        _ => matches!(kind, Kind::Select | Kind::DropAfter(_)),
    });
    let hedged = program.calls().any(|call| scenario.is_hedged(call));
    for (with, without) in runs.with.requests().zip(runs.without.requests()) {
        let end = runs.with.within(with).map(|span| span.ended).max().unwrap();
        let meanwhile = with.began..end;
        let mut rejections = runs.with.rejections.iter();
        if rejections.any(|rejection| meanwhile.contains(&rejection.at)) {
            continue;
        }
        let mut first_bodies = (runs.with.within(with)).filter_map(|span| span.children.first());
        if first_bodies.any(|&body| runs.with[body].target() > Some(0)) {
            continue;
        }
        let both = runs.with.within(with).chain(runs.without.within(without));
        let replies: Vec<_> = both.filter_map(Span::reply).collect();
        if replies.iter().any(|&reply| reply != Reply::Ok) {
            continue;
        }
        let difference = if with.outcome != without.outcome {
            format!("ends as {:?}, not {:?}", with.outcome, without.outcome)
        } else if !hedged && with.took() != without.took() {
            format!("takes {:?}, not {:?}", with.took(), without.took())
        } else if !races && work_done(&runs.with, with) != work_done(&runs.without, without) {
            "does other work".into()
        } else {
            let repeats = runs.with.within(with).count() > runs.without.within(without).count();
            coverage.note(Situation::HealthyRequestHedged, hedged && repeats);
            let recovered = (runs.with.rejections.first()).is_some_and(|it| it.at < with.began);
            coverage.note(Situation::HealthyRequestAfterAnOutage, recovered);
            continue;
        };
        return violation(Some(with), format!("with the library it {difference}"));
    }
    Ok(())
}

/// The messages of a request that got their reply.
fn work_done(trace: &Trace, request: &Span) -> BTreeSet<usize> {
    let sends = trace.within(request).filter(|span| span.reply().is_some());
    let done = sends.filter(|send| send.outcome == Outcome::Ok);
    done.map(|send| send.step).collect()
}

/// A healthy dependency behind a long queue, which is offered half as much again as the limiter
/// lets through or more, completes nine tenths of that capacity in the second half of the run.
pub(super) fn an_overloaded_queue_completes_its_capacity(
    runs: &Runs<'_>,
    coverage: &mut Coverage,
) -> Checked {
    const SLICES: u32 = 8;
    let (scenario, program) = (runs.scenario, &runs.scenario.program);
    let ([limiter], [dependency]) = (&scenario.limiters[..], &scenario.dependencies[..]) else {
        return Ok(());
    };
    // Otherwise the program itself drops work, or needs other permits or more time for it. A
    // queue does not see the written bounds of an enclosing call without `ambient_deadline`.
    let is_plain = program.steps().iter().all(|step| match step.kind {
        Kind::Call(call) if call.form != Form::Plain || scenario.waits(call) => false,
        Kind::Call(call) if call.limiter.is_some() => {
            matches!(step.children[0].kind, Kind::Send(_)) && !scenario.is_hedged(call)
        }
        Kind::Call(call) => {
            let follows = |inner: Call| scenario.policies[inner.policy].ambient_deadline;
            let mut queued = step.calls().filter(|inner| inner.limiter.is_some());
            let is_preset = scenario.policies[call.policy].timeout.is_none();
            let is_written = |inner: Call| scenario.policies[inner.policy].timeout.is_some();
            queued.all(|inner| follows(inner) || is_preset && !is_written(inner))
                && !scenario.is_hedged(call)
        }
        Kind::Select
        | Kind::DropAfter(_)
        | Kind::TryJoin
        | Kind::Sequence
        | Kind::SetAside { .. } => false,
        _ => true,
    });
    let is_steady = dependency.timeline.is_empty() && !dependency.varies;
    if !is_plain || !is_steady || *limiter != LimiterSettings::new(limiter.limit, Some(AMPLE)) {
        return Ok(());
    }
    let length = scenario
        .traffic
        .last()
        .map_or(Duration::ZERO, |last| last.1);
    let capacity = length.as_secs_f64()
        * match limiter.limit {
            Limit::Concurrency(permits) => f64::from(permits) / dependency.latency.as_secs_f64(),
            Limit::PerSecond(permits) => f64::from(permits),
            Limit::AdaptiveConcurrency | Limit::AdaptiveRate => return Ok(()),
        };
    let completed = |trace: &Trace, from: Duration, to: Duration| {
        let is_queued = |span: &&Span| span.body_of().is_some_and(|call| call.limiter.is_some());
        let done = trace.spans.iter().filter(is_queued);
        let done = done.filter(|body| body.outcome == Outcome::Ok);
        done.filter(|body| (from..to).contains(&body.ended.time))
            .count() as f64
    };
    let slice = length / SLICES;
    let offered = (0..SLICES).map(|i| completed(&runs.without, slice * i, slice * (i + 1)));
    if capacity < 40.0 || offered.fold(f64::MAX, f64::min) < 1.5 * capacity / f64::from(SLICES) {
        return Ok(());
    }
    let (completed, capacity) = (completed(&runs.with, length / 2, length), capacity / 2.0);
    if completed < 0.9 * capacity {
        let text = format!("the queue completes {completed} calls, of a capacity of {capacity:.0}");
        return violation(runs.with.requests().last(), text);
    }
    let nested = program.calls().any(|call| call.limiter.is_none());
    coverage.note(Situation::OverloadedQueue, !nested);
    coverage.note(Situation::OverloadedQueueInACall, nested);
    Ok(())
}
