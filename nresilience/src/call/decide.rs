//! What follows a failed attempt.

use std::time::Duration;

use super::course::Course;
use crate::attempt::Marks;
use crate::elapsed::Elapsed;
use crate::{Criticality, StopReason, Verdict, VerdictKind, drain};

/// How long a rejection waits before it is reported, so that a caller in a tight
/// loop cannot spin a core.
pub(crate) const REJECTION_PAUSE: Duration = Duration::from_millis(100);

/// How the latest attempt, with any hedges beside it, ended.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Round {
    pub(super) verdict: Verdict,
    pub(super) marks: Marks,
    pub(super) cut_by_deadline: bool,
}

pub(super) enum Decision {
    /// `paid` says whether a token was spent.
    Retry {
        delay: Duration,
        paid: bool,
    },
    Stop(Stop),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Stop {
    pub(super) reason: StopReason,
    pub(super) retry_after: Option<Duration>,
    /// Whether the rejection pause comes first.
    pub(super) rejected: bool,
    /// Whether only the rule for nested calls forbade a retry.
    pub(super) nested: bool,
}

impl Stop {
    pub(super) const fn because(reason: StopReason) -> Self {
        Self {
            reason,
            retry_after: None,
            rejected: false,
            nested: false,
        }
    }

    pub(super) const fn rejected(reason: StopReason, retry_after: Option<Duration>) -> Self {
        Self {
            reason,
            retry_after,
            rejected: true,
            nested: false,
        }
    }
}

impl Round {
    /// Whether doing the work again is safe.
    pub(super) fn may_repeat(&self, repeatable: bool) -> bool {
        // The verdict speaks only of the step that failed, not of calls before it.
        let not_done = self.verdict.proves_not_done() && !self.marks.has(Marks::RAN);
        !self.marks.has(Marks::UNREPEATABLE.with(Marks::FINAL)) && (repeatable || not_done)
    }
}

/// The first rule that applies decides. The budget comes last, so that a token
/// is spent only on a retry that is going to happen.
pub(super) fn decide(
    course: &Course<'_>,
    round: Round,
    has_waited: bool,
    now: Elapsed,
) -> Decision {
    let (plan, verdict) = (&course.plan, round.verdict);
    let stop = |reason| Decision::Stop(Stop::because(reason));

    match verdict.kind() {
        VerdictKind::Ok => return stop(StopReason::Succeeded),
        VerdictKind::Permanent => return stop(StopReason::Permanent),
        VerdictKind::Transient | VerdictKind::Throttled => {}
    }
    if round.cut_by_deadline {
        return stop(StopReason::DeadlineExceeded);
    }
    if course.attempts >= plan.attempts() || !round.may_repeat(plan.is_repeatable()) {
        return stop(StopReason::AttemptsExhausted);
    }
    if round.marks.has(Marks::NESTED) && !plan.retries_nested() {
        return Decision::Stop(Stop {
            nested: true,
            ..Stop::because(StopReason::AttemptsExhausted)
        });
    }
    if drain::is_draining() {
        return stop(StopReason::Draining);
    }

    let backoff = plan.backoff();
    let delay = backoff.delay(course.attempts, verdict, crate::sandbox::random());
    let unbounded = course.deadline == Elapsed::NEVER;
    if delay >= course.deadline.since(now) || (unbounded && delay > backoff.longest_pushback()) {
        let rejected = verdict.is_self_imposed() && !has_waited;
        return Decision::Stop(Stop {
            rejected,
            ..Stop::because(StopReason::DeadlineExceeded)
        });
    }

    if let Some(open) = plan.rejection_after(delay, course.timestamp(now)) {
        return Decision::Stop(Stop::rejected(
            StopReason::DependencyUnavailable,
            open.retry_after,
        ));
    }

    let budget = plan.budget().filter(|_| !verdict.is_self_imposed());
    if budget.is_some() {
        let (holds_back, now) = (
            plan.holds_back(Criticality::current()),
            course.timestamp(now),
        );
        if let Err(empty) = plan.spend(holds_back, now) {
            return Decision::Stop(Stop::rejected(
                StopReason::BudgetExhausted,
                empty.retry_after,
            ));
        }
    }
    Decision::Retry {
        delay,
        paid: budget.is_some(),
    }
}
