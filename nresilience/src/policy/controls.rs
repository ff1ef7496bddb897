//! The breaker, the budget and the latency estimates, as one call uses them.

use std::time::Duration;

use super::{Plan, sampling};
use crate::control::breaker::{Caller, Evidence, Rejection, Ticket, Transition};
use crate::control::bucket::Empty;
use crate::sandbox::random;
use crate::timestamp::Timestamp;

impl Plan<'_> {
    /// The ticket of an attempt, if there is no breaker or it is closed. It takes no lock.
    #[inline]
    pub(crate) fn ticket_if_closed(&self) -> Option<Ticket> {
        self.breaker_state().ticket_if_closed()
    }

    /// Asks a breaker that may not be closed to admit an attempt.
    pub(crate) fn admit(
        &self,
        caller: Caller,
        now: Timestamp,
    ) -> Result<(Ticket, Option<Transition>), Rejection> {
        match self.breaker() {
            Some((breaker, state)) => state.circuit(|circuit| circuit.admit(&breaker, caller, now)),
            // The key has no room, or a reload has turned the breaker off. Nothing reads the ticket.
            None => self.isolation().map_or(Ok((Ticket::SPENT, None)), Err),
        }
    }

    /// An operator's isolation, which holds even for a key that has no breaker of its own.
    fn isolation(&self) -> Option<Rejection> {
        let isolated = self.breaker_settings().is_some() && self.breaker_state().is_isolated();
        isolated.then_some(Rejection::ISOLATED)
    }

    /// Tells this call's breaker from every other that is in use.
    pub(crate) fn breaker_id(&self) -> usize {
        std::ptr::from_ref(self.breaker_state()).addr()
    }

    /// Returns the ticket of an attempt that has ended, with what it showed.
    pub(crate) fn record(
        &self,
        ticket: Ticket,
        evidence: Evidence,
        now: Timestamp,
    ) -> Option<Transition> {
        let (breaker, state) = self.breaker()?;
        if !matches!(evidence, Evidence::Failed(_))
            && state.breaker_is_quiet()
            && !breaker.measures_shares()
        {
            return None;
        }
        state.circuit(|circuit| circuit.record(&breaker, ticket, evidence, now, random))
    }

    /// Tells the breaker that the attempt with this ticket may never end.
    pub(crate) fn mark_unbounded(&self, ticket: Ticket) {
        if let Some((_, state)) = self.breaker().filter(|_| ticket.is_probe()) {
            state.circuit(|circuit| circuit.mark_unbounded(ticket));
        }
    }

    /// The breaker's rejection of a retry that would start after `delay`.
    pub(crate) fn rejection_after(&self, delay: Duration, now: Timestamp) -> Option<Rejection> {
        match self.breaker() {
            Some((_, state)) if state.breaker_is_closed() => None,
            Some((_, state)) => state.circuit(|circuit| circuit.rejection_after(delay, now)),
            None => self.isolation(),
        }
    }

    /// Whether the breaker, if there is one, is closed and few attempts fail.
    pub(crate) fn breaker_allows_hedges(&self, now: Timestamp) -> bool {
        match self.breaker() {
            Some((breaker, state)) => state.circuit(|circuit| circuit.allows_hedges(&breaker, now)),
            None => self.isolation().is_none(),
        }
    }

    pub(crate) fn has_breaker(&self) -> bool {
        self.breaker().is_some()
    }

    /// Whether the breaker, if there is one, takes the dependency to be down.
    pub(crate) fn shows_an_outage(&self) -> bool {
        (self.breaker()).is_some_and(|(_, state)| state.circuit(|it| it.shows_an_outage()))
    }

    /// Whether an answer would leave the breaker and the estimates as they are.
    #[inline]
    pub(crate) fn answer_changes_nothing(&self) -> bool {
        let owner = self.policy.breaker_owner;
        !self.settings().samples_successes
            && !self.overrides_follow_latency()
            && owner.is_none_or(|owner| !owner.settings().samples_successes)
            && self.breaker_state().breaker_is_quiet()
    }

    /// Funds the budget with one success. It seldom asks for the time.
    #[inline(always)]
    pub(crate) fn fund_budget(&self, now: impl Fn() -> Timestamp) {
        if sampling::count(self.budget_state().deposit_interval()) {
            self.deposit(&now);
        }
    }

    /// Deposits for the success that this thread has just counted, and those that it stands for.
    #[cold]
    fn deposit(&self, now: &dyn Fn() -> Timestamp) {
        if let Some((budget, state)) = self.budget() {
            let now = now();
            state.bucket(|bucket| {
                let successes = sampling::weight(bucket.deposit_interval());
                bucket.deposit(&budget, successes, now);
            });
        }
    }

    /// Pays for a retry or a hedge. Work that `holds_back` leaves half the budget.
    pub(crate) fn spend(&self, holds_back: bool, now: Timestamp) -> Result<(), Empty> {
        self.budget().map_or(Ok(()), |(budget, state)| {
            state.bucket(|bucket| bucket.spend(&budget, now, holds_back))
        })
    }

    /// Tells the budget that the attempt with this number has waited for its dependency in vain.
    pub(crate) fn record_timeout(&self, attempt: u32, now: Timestamp) {
        if let Some((_, state)) = self.budget() {
            state.bucket(|bucket| bucket.stall.record_timeout(attempt, now));
        }
    }

    /// Tells the budget of an error that is an answer. It funds nothing, but it came in time.
    pub(crate) fn record_permanent_error(&self) {
        // While deposits are sampled there is no stall, and no need to take the lock.
        if let Some((_, state)) = self.budget().filter(|(_, it)| it.deposit_interval() == 1) {
            state.bucket(|bucket| bucket.stall.record_answer());
        }
    }

    /// Whether the budget pays for no retry of a timeout, because such retries time out too.
    /// A floor that is written always pays, and so does that of a call that is meant to outlast this.
    pub(crate) fn is_stalled(&self, now: Timestamp) -> bool {
        self.budget().is_some_and(|(budget, state)| {
            budget.min_per_second.is_none()
                && !self.waits()
                && state.bucket(|bucket| bucket.stall.is_stalled(now))
        })
    }

    /// Whether the budget, if there is one, has more than `count` tokens to spend.
    pub(crate) fn has_tokens_beyond(&self, count: usize, now: Timestamp) -> bool {
        self.budget().is_none_or(|(budget, state)| {
            state.bucket(|bucket| bucket.level(&budget, now).tokens >= count as f64 + 1.0)
        })
    }

    /// Returns the token of a retry that has succeeded, if the budget does that.
    pub(crate) fn refund_success(&self) {
        if self
            .budget()
            .is_some_and(|(budget, _)| budget.refunds_successes)
        {
            self.refund();
        }
    }

    /// Returns the token of a retry or hedge that never reached the dependency.
    pub(crate) fn refund(&self) {
        if let Some((_, state)) = self.budget() {
            state.bucket(|bucket| bucket.refund());
        }
    }
}
