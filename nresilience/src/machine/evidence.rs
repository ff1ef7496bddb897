//! The one rule of blame: what an attempt shows of its dependency.

use super::{AttemptResult, Call, Cut, Input, RunningAttempt};
use crate::control::breaker::Evidence;
use crate::control::timeout::Source;
use crate::elapsed::Elapsed;
use crate::error::Cause;
use crate::{Error, Verdict, VerdictKind};

/// How an attempt ended.
#[derive(Clone, Copy, Debug)]
pub(super) enum Ending {
    Result(Verdict),
    /// It was dropped. If that was for a timeout which can be a dependency's fault,
    /// this is the allowance of the call whose timeout it was.
    Dropped(Option<Elapsed>),
}

impl Call {
    /// A body that is given its time as a timeout of its own, as a blocking one must be,
    /// fails where another would be cut. That shows no more than the cut would.
    ///
    /// A stream's `idle_timeout` is a cut too, of the time since it was opened.
    pub(super) fn ending(
        &self,
        mut attempt: RunningAttempt,
        result: &AttemptResult,
        input: &Input<'_>,
    ) -> Ending {
        let verdict = result.verdict;
        if let Some(&Cause::IdleTimeout(timeout)) = result.error.as_ref().map(Error::cause)
            && attempt
                .had(input)
                .saturating_sub(self.round.reached.opening)
                <= timeout / 2
        {
            return Ending::Dropped(None);
        }
        let failed = verdict.kind() == VerdictKind::Transient && !verdict.is_local();
        if !failed || !attempt.time.is_up(self.time, input.now) {
            return Ending::Result(verdict);
        }
        attempt.cut = Some(Cut::Timeout);
        Ending::Dropped(self.allowance(&attempt, input))
    }

    pub(super) fn evidence(
        &self,
        attempt: &RunningAttempt,
        ending: Ending,
        input: &Input<'_>,
    ) -> Evidence {
        let (now, had) = (input.now, attempt.had(input));
        // A dependency that was told the caller's deadline reports it just before our timer would.
        let hurried = self.time.is_imposed() && attempt.time.is_near_deadline(self.time, now);
        let evidence = match ending {
            _ if !attempt.is_in_body() || self.round.reached.answered.is_some() => {
                Evidence::Nothing
            }
            Ending::Result(verdict) => match verdict.kind() {
                _ if verdict.is_local() || (verdict.is_out_of_time() && hurried) => {
                    Evidence::Nothing
                }
                _ if verdict.is_final_failure() => Evidence::Failed(had),
                VerdictKind::Ok | VerdictKind::Permanent => Evidence::Answered(had),
                VerdictKind::Transient => Evidence::Failed(had),
                VerdictKind::Throttled => Evidence::Nothing,
            },
            Ending::Dropped(Some(of)) if had > of.since(Elapsed::START) / 2 => {
                Evidence::Failed(had)
            }
            Ending::Dropped(_) => Evidence::Nothing,
        };
        match ending {
            Ending::Result(verdict) if verdict.is_no_timeout() => evidence,
            _ => self.allow_for_lag(attempt, evidence, input),
        }
    }

    /// In a saturated process an answer's time says nothing, and neither does a slow failure,
    /// if that may be a timeout of the body's own.
    pub(super) fn allow_for_lag(
        &self,
        attempt: &RunningAttempt,
        evidence: Evidence,
        input: &Input<'_>,
    ) -> Evidence {
        match evidence {
            _ if !self.is_saturated(attempt, input) => evidence,
            Evidence::Answered(_) => Evidence::AnsweredUntimed,
            Evidence::Failed(had) if Some(had) >= input.watched_lag() => Evidence::Nothing,
            _ => evidence,
        }
    }

    /// What goes in [`Ending::Dropped`] for an attempt that this call cuts, and for those
    /// inside it. One impatient caller must not open the breaker for everyone.
    pub(super) fn allowance(&self, attempt: &RunningAttempt, input: &Input<'_>) -> Option<Elapsed> {
        match self.time.source {
            _ if attempt.cut != Some(Cut::Timeout) || self.is_saturated(attempt, input) => None,
            _ if !attempt.time.ends_at_deadline(self.time) => Some(self.time.allowance),
            Source::Policy => Some(self.time.allowance.min(self.time.deadline)),
            Source::EnclosingAttempt => Some(input.around.inherited().allowance),
            Source::Scope | Source::Drain => None,
        }
    }
}
