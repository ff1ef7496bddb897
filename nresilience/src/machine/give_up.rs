//! Whether a call has given up, and whether that is news.

use super::{Call, Retries, RunningAttempt};
use crate::failure::GiveUp;
use crate::{Safeguard, StopReason, Verdict};

impl RunningAttempt {
    /// Whether a failure with `verdict` is put down to a call inside it that gave up. As
    /// with retries, a call that never reached its dependency counts only if its error is this one.
    pub(super) fn passes_on_failure(&self, verdict: Verdict) -> bool {
        self.inner_gave_up && (self.inner.retries != Retries::Left || verdict.is_local())
    }
}

impl Call {
    /// Of a call that has stopped.
    pub(super) fn give_up(&self) -> Option<GiveUp> {
        let summary = &self.summary;
        // One that went on retrying after a call inside it gave up has news of its own.
        let added_nothing =
            summary.attempt_count == 1 || summary.safeguard.is_some_and(Safeguard::is_nested);
        match summary.reason {
            StopReason::Succeeded => None,
            // A server that fails and says "do not retry" has given up on the call's behalf.
            StopReason::Permanent if !self.verdict().is_final_failure() => None,
            _ if self.round.is_rejected => Some(GiveUp::Reported),
            _ if self.round.passes_on_failure && added_nothing => Some(GiveUp::Reported),
            _ => Some(GiveUp::Unreported),
        }
    }
}
