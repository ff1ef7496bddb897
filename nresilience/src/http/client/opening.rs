//! What the requests of a download do differently from others.

use super::exchange::Exchange;
use super::{Incoming, Outgoing};
use crate::attempt::call_deadline;
use crate::http::range::Remainder;
use crate::policy::Plan;
use crate::repeatable::Repeatable;
use crate::{Attempt, Verdict, VerdictKind, sandbox, time};

/// The extension of a download's response whose request may not be sent again.
#[derive(Clone, Copy)]
pub(crate) struct SentOnce;

impl<R: Outgoing> Exchange<'_, R> {
    /// Says whether the body of `response` will resume, and marks it if the settings forbid that.
    #[cold]
    pub(super) fn permit_resuming(&self, response: &mut impl Incoming) -> bool {
        let (options, plan) = (self.options, Plan::new(self.options.policy_or(self.client)));
        let repeatable = (options.repeatable).unwrap_or(plan.repeatable() == Repeatable::Always);
        if options.one_attempt || plan.attempts() == 1 || !repeatable {
            response.extensions_mut().insert(SentOnce);
            return false;
        }
        Remainder::of(response.status(), response.headers(), response.length()).is_ok()
    }

    /// A server that cuts a transfer and then fails is probably restarting, which takes longer
    /// than the short curve of the backoff. So a reopening waits for most of the long one.
    #[cold]
    pub(super) fn allow_for_a_restart(&self, verdict: Verdict) -> Verdict {
        let is_bare = verdict.kind() == VerdictKind::Transient && verdict.retry_after().is_none();
        let Some(attempt) = Attempt::current().filter(|_| is_bare) else {
            return verdict;
        };
        let plan = Plan::new(self.options.policy_or(self.client));
        let share = 0.5 + sandbox::random() / 2.0;
        let wait = (plan.backoff()).delay(attempt.number(), Verdict::throttled(), share);
        let wait = wait.min(call_deadline().since(time::now()) / 2);
        verdict.after(wait.min(plan.max_pushback().unwrap_or(wait)))
    }
}
