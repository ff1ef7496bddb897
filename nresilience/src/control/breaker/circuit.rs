//! The states of a breaker and the moves between them.
//!
//! ```text
//!                      +--------+
//!      +-------------->| Closed |<-----------------------------+
//!      |               +--------+                              |
//!      |                    | a rule trips                     | its time
//!      |                    v                                  | is up
//!      |  no call for  +--------+     a rule trips      +------------+
//!      +---------------|  Open  |<----------------------| Recovering |
//!      |  30 s after   +--------+                       +------------+
//!      |  the break      |    ^                                ^
//!      |     a call after|    | a probe                        |
//!      |        the break|    | fails                          |
//!      |                 v    |                                |
//!      |              +----------+  probes succeed, with `recovery`
//!      +--------------| HalfOpen |-----------------------------+
//!   probes succeed,   +----------+
//!   or none fails for 5 s
//!
//!   any state --isolate--> Isolated          any state --reset--> Closed
//! ```
//!
//! A default break can end while earlier probes are in flight. Their answers count
//! in `Open` as they do in `HalfOpen`.
//!
//! Call [`Circuit::admit`] before an attempt, and [`Circuit::record`] once with each
//! ticket that it gives. There is no timer: a move that time alone brings about is
//! made, and reported, by the next of these two.

use std::time::Duration;

use super::admission::Sample;
use super::breaks::{self, Break, Period};
use super::probes::Probes;
use super::trips::Trips;
use super::{Breaker, BreakerState, Caller, Evidence, Rejection, Ticket, Transition};
use crate::control::share::Spacer;
use crate::timestamp::Timestamp;

/// With no call for this long after a break, the failures are too old to act on.
const SILENCE: Duration = Duration::from_secs(30);
/// The least time that probes are given to fail.
const SHORTEST_TRIAL: Duration = Duration::from_secs(5);
const FIRST_RECOVERY_SHARE: f64 = 0.05;

#[derive(Debug)]
enum Phase {
    Closed,
    Open(Break),
    HalfOpen {
        /// If no probe fails within it, the breaker closes.
        trial: Period,
        /// How long the probes in flight may hold back the next.
        hold: Break,
    },
    Recovering(Period, Spacer),
    Isolated,
}

#[derive(Debug)]
pub(crate) struct Circuit {
    phase: Phase,
    generation: u32,
    /// Openings since the breaker was last closed.
    openings: u32,
    /// Probes that have succeeded since one last failed.
    successes: u32,
    probes: Probes,
    trips: Trips,
}

impl Circuit {
    pub(crate) const fn new() -> Self {
        Self {
            phase: Phase::Closed,
            generation: 0,
            openings: 0,
            successes: 0,
            probes: Probes::new(),
            trips: Trips::new(),
        }
    }

    /// The ticket that any attempt gets, while the breaker is closed.
    pub(crate) fn ticket_if_closed(&self) -> Option<Ticket> {
        matches!(self.phase, Phase::Closed).then_some(self.ticket())
    }

    /// Whether it is closed and remembers no failure.
    pub(crate) fn is_quiet(&self) -> bool {
        matches!(self.phase, Phase::Closed) && self.trips.is_quiet()
    }

    pub(crate) fn is_isolated(&self) -> bool {
        matches!(self.phase, Phase::Isolated)
    }

    /// Whether it is not closed, or has seen so many failures in a row that it soon may not be.
    pub(crate) fn shows_an_outage(&self) -> bool {
        !matches!(self.phase, Phase::Closed) || self.trips.has_many_failures_in_a_row()
    }

    /// Whether it is closed and few attempts fail.
    pub(crate) fn allows_hedges(&self, breaker: &Breaker, now: Timestamp) -> bool {
        matches!(self.phase, Phase::Closed) && !self.trips.is_strained(breaker, now)
    }

    /// The state as the next attempt will find it. This takes no probe.
    pub(crate) fn state(&mut self, now: Timestamp) -> BreakerState {
        if self.is_due_to_close(now) {
            return BreakerState::Closed;
        }
        let in_break = self.break_left(now).is_some();
        match self.phase {
            Phase::Closed => BreakerState::Closed,
            Phase::Open(_) if in_break => BreakerState::Open,
            Phase::Open(_) | Phase::HalfOpen { .. } => BreakerState::HalfOpen,
            Phase::Recovering(..) => BreakerState::Recovering,
            Phase::Isolated => BreakerState::Isolated,
        }
    }

    pub(crate) fn break_left(&mut self, now: Timestamp) -> Option<Duration> {
        match &mut self.phase {
            Phase::Open(pause) => pause.period.left(now),
            _ => None,
        }
    }

    /// The rejection that awaits an attempt made after `delay`. It shortens no
    /// break, since the call that asks has already reached the dependency.
    pub(crate) fn rejection_after(&mut self, delay: Duration, now: Timestamp) -> Option<Rejection> {
        match &mut self.phase {
            Phase::Isolated => Some(Rejection::ISOLATED),
            Phase::Open(pause) => {
                let left = pause.outlasts(delay, self.probes.latest_width(), now)?;
                Some(Rejection::open(Some(left)))
            }
            _ => None,
        }
    }

    pub(crate) fn admit(
        &mut self,
        breaker: &Breaker,
        caller: Caller,
        now: Timestamp,
    ) -> Result<(Ticket, Option<Transition>), Rejection> {
        if let Some(closed) = self.close_if_due(now) {
            return Ok((self.ticket(), Some(closed)));
        }
        if let Some(ticket) = self.probes.join(caller, now) {
            return Ok((ticket, None));
        }
        match &mut self.phase {
            Phase::Closed => Ok((self.ticket(), None)),
            Phase::Isolated => Err(Rejection::ISOLATED),
            Phase::Open(pause) => {
                if let Some(left) = pause.reject(caller, self.probes.latest_width(), now) {
                    return Err(Rejection::open(Some(left)));
                }
                let trial = Period {
                    began: now,
                    length: pause.length.max(SHORTEST_TRIAL),
                };
                let hold = pause.behind_probe(now);
                self.enter(Phase::HalfOpen { trial, hold });
                Ok((self.probes.start(caller, now), Some(Transition::HalfOpened)))
            }
            Phase::HalfOpen { hold, .. } => {
                if !self.probes.has_free_slot(breaker.or_defaults().probes) {
                    if hold
                        .reject(caller, self.probes.latest_width(), now)
                        .is_some()
                    {
                        return Err(Rejection::open(None));
                    }
                    self.probes.free_oldest_slot();
                }
                *hold = hold.behind_probe(now);
                Ok((self.probes.start(caller, now), None))
            }
            Phase::Recovering(period, spacer) => {
                let left = (period.end(now).since(now)).div_duration_f64(period.length);
                // The probe that began the recovery may have more calls to make.
                if caller.inside_probe.is_none()
                    && !spacer.admits(1.0 - left * (1.0 - FIRST_RECOVERY_SHARE))
                {
                    return Err(Rejection::open(None));
                }
                Ok((self.ticket(), None))
            }
        }
    }

    /// Ends an admitted attempt, with what it showed.
    pub(crate) fn record(
        &mut self,
        breaker: &Breaker,
        ticket: Ticket,
        evidence: Evidence,
        now: Timestamp,
        random: impl FnOnce() -> f64,
    ) -> Option<Transition> {
        let sample = evidence.sample();
        if ticket.is_probe() {
            return (self.record_probe(breaker, ticket, sample, now, random))
                .or_else(|| self.close_if_due(now));
        }
        if ticket != self.ticket() {
            return None;
        }
        self.close_if_due(now).or_else(|| {
            let opens = self.trips.record(breaker, sample?, now);
            opens.then(|| self.open(breaker, now, random()))
        })
    }

    /// A probe may never end, so the breaker does not wait for it beyond the trial.
    pub(crate) fn mark_unbounded(&mut self, probe: Ticket) {
        self.probes.mark_unbounded(probe);
    }

    pub(crate) fn isolate(&mut self) -> Option<Transition> {
        let changed = !self.is_isolated();
        self.enter(Phase::Isolated);
        changed.then_some(Transition::Opened(Duration::MAX))
    }

    pub(crate) fn reset(&mut self) -> Option<Transition> {
        let changed = !matches!(self.phase, Phase::Closed);
        self.trips.forget_incident();
        Some(self.close()).filter(|_| changed)
    }

    fn ticket(&self) -> Ticket {
        Ticket::of_generation(self.generation)
    }

    fn record_probe(
        &mut self,
        breaker: &Breaker,
        ticket: Ticket,
        sample: Option<Sample>,
        now: Timestamp,
        random: impl FnOnce() -> f64,
    ) -> Option<Transition> {
        let succeeded =
            sample.map(|sample| !sample.failed && !self.trips.is_slow(breaker, sample, now));
        let probe = self.probes.end(ticket, succeeded)?;
        if succeeded? {
            self.successes += u32::from(!probe.has_succeeded);
            let enough = self.successes >= breaker.or_defaults().probe_successes;
            return enough.then(|| self.finish_probing(breaker, now));
        }
        if !probe.is_outdated {
            return Some(self.open(breaker, now, random()));
        }
        // The breaker has reopened since this probe began. Doing so again for each
        // of those in flight would keep putting off the next.
        self.successes = 0;
        if let Phase::HalfOpen { trial, .. } = &mut self.phase {
            trial.began = now;
        }
        None
    }

    /// Whether time alone has closed it.
    fn is_due_to_close(&mut self, now: Timestamp) -> bool {
        match &mut self.phase {
            Phase::Closed | Phase::Isolated => false,
            Phase::Open(pause) => now >= pause.period.end(now).plus(SILENCE),
            // Later probes are not waited for: where they overlap, one is always in flight.
            Phase::HalfOpen { trial, .. } => {
                let end = trial.end(now);
                now >= end && !self.probes.any_began_before(end)
            }
            Phase::Recovering(period, _) => now >= period.end(now),
        }
    }

    fn close_if_due(&mut self, now: Timestamp) -> Option<Transition> {
        self.is_due_to_close(now).then(|| self.close())
    }

    fn open(&mut self, breaker: &Breaker, now: Timestamp, random: f64) -> Transition {
        let pause = Break::draw(breaker, self.openings, now, random);
        (self.openings, self.successes) = (self.openings.saturating_add(1), 0);
        self.trips.forget_incident();
        self.enter(Phase::Open(pause));
        Transition::Opened(pause.length)
    }

    fn finish_probing(&mut self, breaker: &Breaker, now: Timestamp) -> Transition {
        if !breaker.or_defaults().recovery {
            return self.close();
        }
        let last_break = breaks::nominal_length(breaker, self.openings.saturating_sub(1));
        let length = (last_break / 4).clamp(Duration::from_secs(1), Duration::from_secs(30));
        let period = Period { began: now, length };
        self.enter(Phase::Recovering(period, Spacer::new()));
        Transition::Recovering(length)
    }

    /// Failures seen in a recovery still count afterwards.
    fn close(&mut self) -> Transition {
        self.openings = 0;
        self.enter(Phase::Closed);
        Transition::Closed
    }

    fn enter(&mut self, phase: Phase) {
        match &phase {
            Phase::HalfOpen { .. } => {}
            Phase::Open(pause) if pause.can_end_early => self.probes.outdate(),
            _ => self.probes.forget(),
        }
        self.phase = phase;
        self.generation = self.generation.wrapping_add(1);
    }
}
