//! What a call that ends tells the attempt around it, so that attempts do not
//! multiply and work that must not happen twice does not.

use super::course::{Course, Flight, Origin};
use super::driver::Progress;
use crate::StopReason;
use crate::attempt::{Marks, Phase};

/// For a call that gave a result.
pub(super) fn finished(course: &Course<'_>, progress: &Progress) -> Marks {
    let inside = progress.round.map_or(Marks::NONE, |round| round.marks);
    if progress.stop.reason == StopReason::Succeeded {
        return Marks::RAN
            .when(progress.may_have_run)
            .with(inside.lasting());
    }
    let expired =
        progress.stop.reason == StopReason::DeadlineExceeded && course.origin == Origin::Scope;
    failed(course, progress).with(Marks::EXPIRED.when(expired || inside.has(Marks::EXPIRED)))
}

/// For a call that was dropped with `flights` in the air.
///
/// A call that is only waiting for its first retry has not retried. That is how
/// an enclosing attempt finds it when the two have the same timeout.
pub(super) fn dropped<'a>(
    course: &Course<'_>,
    progress: Option<&Progress>,
    flights: impl Iterator<Item = &'a Flight>,
) -> Marks {
    let mut marks = progress.map_or(Marks::NONE, |progress| {
        // A new call would not know of the wait that this one was told to serve.
        let pushback = progress.round.and_then(|round| round.verdict.retry_after());
        failed(course, progress).with(Marks::SPENT.when(pushback.is_some()))
    });
    for frame in flights.map(|flight| &flight.frame) {
        let running = frame.phase == Phase::Body;
        marks.insert(Marks::RAN.when(running).with(frame.marks.lasting()));
        marks.insert(Marks::SPENT.when(frame.marks.has(Marks::SPENT)));
        marks.insert(Marks::DECLINED.when(running && !course.plan.is_repeatable()));
    }
    marks
}

fn failed(course: &Course<'_>, progress: &Progress) -> Marks {
    let inside = progress.round.map_or(Marks::NONE, |round| round.marks);
    let declined =
        (progress.round).is_some_and(|round| !round.may_repeat(course.plan.is_repeatable()));
    let spent =
        course.attempts > 1 || progress.stop.rejected || declined || inside.has(Marks::SPENT);
    (Marks::RAN.when(progress.may_have_run))
        .with(inside.lasting())
        .with(Marks::SPENT.when(spent))
        .with(Marks::DECLINED.when(declined && progress.may_have_run))
}
