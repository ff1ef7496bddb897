//! The targets of a call that fails over, and which of them an attempt goes to.
//!
//! A call goes through them in order. In its first pass each is new to it, so there is
//! nothing to back off from. After that it goes round again, as any call retries.

use std::sync::Arc;
use std::time::Duration;

use super::{Call, Input, RunningAttempt};
use crate::control::breaker::{Rejection, Ticket, Transition};
use crate::elapsed::Elapsed;
use crate::policy::{Plan, State, keyed};
use crate::{Verdict, VerdictKind};

// A target is working if it has answered this many of so many latest attempts.
const ANSWERS: u32 = 20;
const LATEST_ATTEMPTS: u32 = 24;

pub(super) struct Targets {
    list: Vec<Target>,
    /// The same for calls with the same targets, in any order. They wait in one queue.
    pub(super) hash: u64,
    /// How many times the call has tried or skipped one.
    visits: usize,
    /// The id of each attempt of the round, with the position of its target.
    attempts: Vec<(u32, usize)>,
}

struct Target {
    /// Where the caller listed it.
    index: u32,
    state: Arc<State>,
    /// The end of the pushback that it gave this call.
    free_at: Elapsed,
}

/// Where a retry would go.
pub(super) enum Destination {
    /// To a target that the call has not tried. The retry is free if it adds no load to a
    /// target in trouble.
    New { is_free: bool },
    /// To one that it has tried, which is free of its pushback after this time.
    Tried(Option<Duration>),
}

pub(super) type Admission = Result<(Ticket, Option<Transition>), Rejection>;

impl Targets {
    /// Those that have asked any call to stay away come last.
    pub(super) fn new(states: Box<[Arc<State>]>, input: &Input<'_>) -> Self {
        let target = |(index, state)| Target {
            index,
            state,
            free_at: Elapsed::START,
        };
        let mut list: Vec<_> = (0..).zip(states).map(target).collect();
        list.sort_by_cached_key(|target| target.state.is_held(input.timestamp));
        let identity = |target: &Target| keyed::hash(&Arc::as_ptr(&target.state).addr());
        Self {
            hash: list.iter().map(identity).fold(0, u64::wrapping_add),
            list,
            visits: 0,
            attempts: Vec::new(),
        }
    }

    /// The targets from the next on, to the end of the first pass or else all the way round.
    fn ahead(&self) -> std::ops::Range<usize> {
        match self.visits < self.list.len() {
            true => self.visits..self.list.len(),
            false => self.visits..self.visits + self.list.len(),
        }
    }

    fn plan<'p>(&self, visit: usize, input: &Input<'p>) -> Plan<'p> {
        (input.plan).of_target(&self.list[visit % self.list.len()].state)
    }

    fn position_of(&self, attempt: &RunningAttempt) -> Option<usize> {
        let mut attempts = self.attempts.iter();
        attempts.find_map(|(id, position)| (*id == attempt.id).then_some(*position))
    }

    /// Gives attempt `id` to the next target that admits it.
    pub(super) fn admit(
        &mut self,
        id: u32,
        input: &Input<'_>,
        mut admit: impl FnMut(&Plan<'_>) -> Admission,
    ) -> Admission {
        let mut soonest = None;
        for visit in self.ahead() {
            let position = visit % self.list.len();
            if self.list[position].free_at > input.now {
                continue;
            }
            match admit(&self.plan(visit, input)) {
                Ok(admitted) => {
                    self.visits = visit + 1;
                    self.attempts.push((id, position));
                    return Ok(admitted);
                }
                Err(open) => soonest = Some(open.or_sooner(soonest)),
            }
        }
        Err(soonest.unwrap_or(Rejection::open(None)))
    }

    /// The first target not yet tried that seems to admit calls. One in an outage comes last.
    fn next_new(&self, input: &Input<'_>) -> Option<usize> {
        let admits = |visit: &usize| {
            let plan = self.plan(*visit, input);
            (plan.rejection_after(Duration::ZERO, input.timestamp)).is_none()
        };
        let untried = (self.visits..self.list.len()).filter(admits);
        untried.min_by_key(|visit| self.plan(*visit, input).shows_an_outage())
    }

    /// Whether a retry on the untried target at `next` costs no budget.
    ///
    /// The budget spares targets that fail. One that is working needs no sparing, and after an
    /// outage of the target before it, new calls would soon go to it for nothing.
    fn is_free(&self, next: usize, input: &Input<'_>) -> bool {
        let is_down = |visit| self.plan(visit, input).shows_an_outage();
        let left_one_down = (self.attempts.first()).is_some_and(|(_, last)| is_down(*last));
        let is_working = self.plan(next, input).has_breaker()
            && self.list[next].state.answers_among(LATEST_ATTEMPTS) >= ANSWERS;
        (left_one_down || is_working) && !is_down(next)
    }

    /// Chooses where a retry goes, or gives the rejection that awaits it after `delay`.
    pub(super) fn choose(
        &mut self,
        delay: Duration,
        input: &Input<'_>,
    ) -> Result<Destination, Rejection> {
        if let Some(next) = self.next_new(input) {
            let is_free = self.is_free(next, input);
            self.list[self.visits..=next].rotate_right(1);
            return Ok(Destination::New { is_free });
        }
        self.end_first_pass();
        let (mut pushback, mut soonest) = (None::<Duration>, None);
        for (position, target) in self.list.iter().enumerate() {
            let held = target.free_at.since(input.now);
            let plan = self.plan(position, input);
            match plan.rejection_after(delay.max(held), input.timestamp) {
                Some(open) => soonest = Some(open.or_sooner(soonest)),
                None => pushback = Some(pushback.map_or(held, |least| least.min(held))),
            }
        }
        match pushback {
            Some(pushback) => Ok(Destination::Tried(
                Some(pushback).filter(|it| !it.is_zero()),
            )),
            None => Err(soonest.unwrap_or(Rejection::open(None))),
        }
    }

    /// Says whether it had not ended already.
    pub(super) fn end_first_pass(&mut self) -> bool {
        let was_in_it = self.visits < self.list.len();
        self.visits = self.visits.max(self.list.len());
        was_in_it
    }

    /// No target ahead admits the call, which will wait. One that it has tried may do so first.
    pub(super) fn wait_for_any(&mut self) {
        if self.visits > 0 {
            self.end_first_pass();
        }
    }

    /// A new round has started with attempt `id`.
    pub(super) fn begin_round(&mut self, id: u32) {
        self.attempts.retain(|(attempt, _)| *attempt == id);
    }

    /// An attempt has ended. A throttle holds back its own target, and no other.
    pub(super) fn conclude(
        &mut self,
        attempt: &RunningAttempt,
        verdict: Verdict,
        input: &Input<'_>,
    ) {
        let Some(position) = self.position_of(attempt) else {
            return;
        };
        if !attempt.is_in_body() && verdict.is_self_imposed() && self.attempts.len() == 1 {
            // This process refused it, which is no reason to leave the target.
            self.visits -= 1;
        }
        let target = &mut self.list[position];
        if attempt.is_in_body() && !verdict.is_self_imposed() {
            let is_answer = matches!(verdict.kind(), VerdictKind::Ok | VerdictKind::Permanent);
            (target.state).record_answer(is_answer && !verdict.is_final_failure());
        }
        let pushback = verdict.retry_after().filter(|_| !verdict.is_self_imposed());
        target.free_at = input.now.plus(pushback.unwrap_or_default());
        let is_throttle = verdict.kind() == VerdictKind::Throttled && !verdict.is_self_imposed();
        let pause = || input.plan.backoff().or_defaults().throttled_base;
        if let Some(hold) = pushback.or_else(|| is_throttle.then(pause)) {
            target.state.hold_until(input.timestamp.plus(hold));
        }
    }

    /// Whether any target is well enough to be sent a hedge.
    pub(super) fn allow_hedges(&self, input: &Input<'_>) -> bool {
        (self.ahead()).any(|visit| (self.plan(visit, input)).breaker_allows_hedges(input.timestamp))
    }
}

impl Call {
    /// Whether a retry would go to a target that the call has not tried.
    pub(super) fn has_new_target(&self, input: &Input<'_>) -> bool {
        (self.targets.as_ref()).is_some_and(|targets| targets.next_new(input).is_some())
    }

    /// Lends the plan whose breaker `attempt` answers to.
    pub(super) fn with_plan_of<R>(
        &self,
        attempt: &RunningAttempt,
        input: &Input<'_>,
        action: impl FnOnce(&Plan<'_>) -> R,
    ) -> R {
        match self.target_of(attempt) {
            Some((_, state)) => action(&input.plan.of_target(state)),
            None => action(input.plan),
        }
    }

    /// Where the caller listed the target of `attempt`, and its state.
    pub(crate) fn target_of(&self, attempt: &RunningAttempt) -> Option<(u32, &Arc<State>)> {
        let targets = self.targets.as_ref()?;
        let target = &targets.list[targets.position_of(attempt)?];
        Some((target.index, &target.state))
    }
}
