//! The states of a breaker and the moves between them.

use std::fmt;
use std::time::Duration;

use super::Breaker;
use super::trips::Trips;
use crate::control::share::Spacer;
use crate::timestamp::Timestamp;

/// When even the latest probe is this old, the slots are free again. Otherwise a
/// probe with no time bound, or one that is leaked, would keep the breaker from
/// ever closing.
const STUCK_PROBE: Duration = Duration::from_secs(60);
const FIRST_RECOVERY_SHARE: f64 = 0.05;

/// The state of a breaker.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum BreakerState {
    /// Calls pass.
    Closed,
    /// Calls are rejected until the break ends.
    Open,
    /// The break is over, and a few probes may pass.
    HalfOpen,
    /// The probes succeeded, and a growing share of calls passes.
    Recovering,
    /// An operator opened it, and it stays open until it is reset.
    Isolated,
}

impl BreakerState {
    pub(crate) const fn as_str(self) -> &'static str {
        match self {
            Self::Closed => "closed",
            Self::Open => "open",
            Self::HalfOpen => "half_open",
            Self::Recovering => "recovering",
            Self::Isolated => "isolated",
        }
    }
}

/// The name of the variant in `snake_case`.
impl fmt::Display for BreakerState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// What an attempt showed of the dependency, with the time that its body took.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Evidence {
    Answered(Duration),
    Failed(Duration),
    Nothing,
}

/// Who asks to be admitted.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Caller {
    /// Tells its task, or its thread outside any task, from others.
    pub(crate) task: u64,
    /// The ticket of a probe of this breaker that it runs inside.
    pub(crate) inside_probe: Option<Ticket>,
}

/// An attempt that says something about the dependency.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sample {
    pub(crate) failed: bool,
    pub(crate) duration: Duration,
}

/// An admission. It names the state that gave it, so that a result from an
/// earlier state is ignored.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) struct Ticket(pub(crate) u32);

impl Ticket {
    /// Whether the attempt is a probe, or a part of one.
    pub(crate) fn is_probe(self) -> bool {
        false
    }
}

/// The breaker does not admit the attempt.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rejection {
    pub(crate) isolated: bool,
    /// The rest of the break, if one is running.
    pub(crate) retry_after: Option<Duration>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Transition {
    Opened(Duration),
    HalfOpened,
    Recovering(Duration),
    Closed,
}

#[derive(Debug)]
enum Phase {
    Closed,
    Open(Period),
    HalfOpen {
        probing: u32,
        successes: u32,
        latest_probe: Timestamp,
    },
    Recovering(Period, Spacer),
    Isolated,
}

#[derive(Clone, Copy, Debug)]
struct Period {
    began: Timestamp,
    length: Duration,
}

impl Period {
    fn left(&mut self, now: Timestamp) -> Duration {
        if self.began.is_from_other_clock(now) {
            self.began = now;
        }
        self.began.plus(self.length).since(now)
    }
}

#[derive(Debug)]
pub(crate) struct Circuit {
    phase: Phase,
    generation: u32,
    /// Openings since the breaker was last closed.
    openings: u32,
    trips: Trips,
}

impl Circuit {
    pub(crate) const fn new() -> Self {
        Self {
            phase: Phase::Closed,
            generation: 0,
            openings: 0,
            trips: Trips::new(),
        }
    }

    /// The ticket that any attempt gets, while the breaker is closed.
    pub(crate) fn ticket_if_closed(&self) -> Option<Ticket> {
        matches!(self.phase, Phase::Closed).then_some(Ticket(self.generation))
    }

    /// Whether it is closed and remembers no failure.
    pub(crate) fn is_quiet(&self) -> bool {
        matches!(self.phase, Phase::Closed) && self.trips.is_quiet()
    }

    pub(crate) fn is_isolated(&self) -> bool {
        matches!(self.phase, Phase::Isolated)
    }

    /// How long it has been waiting for a probe.
    pub(crate) fn untouched_for(&self, now: Timestamp) -> Duration {
        match self.phase {
            Phase::Open(period) => now.since(period.began.plus(period.length)),
            Phase::HalfOpen { latest_probe, .. } => now.since(latest_probe),
            _ => Duration::ZERO,
        }
    }

    /// Whether it is closed and less than halfway to opening.
    pub(crate) fn is_calm(&self, breaker: &Breaker) -> bool {
        matches!(self.phase, Phase::Closed) && self.trips.pressure(breaker) < 0.5
    }

    /// The state as the next attempt will find it. This takes no probe.
    pub(crate) fn state(&mut self, now: Timestamp) -> BreakerState {
        match &mut self.phase {
            Phase::Closed => BreakerState::Closed,
            Phase::Open(period) => match period.left(now) {
                Duration::ZERO => BreakerState::HalfOpen,
                _ => BreakerState::Open,
            },
            Phase::HalfOpen { .. } => BreakerState::HalfOpen,
            Phase::Recovering(period, _) => match period.left(now) {
                Duration::ZERO => BreakerState::Closed,
                _ => BreakerState::Recovering,
            },
            Phase::Isolated => BreakerState::Isolated,
        }
    }

    /// The rejection that is certain for an attempt made after `delay`.
    pub(crate) fn rejection_after(&mut self, delay: Duration, now: Timestamp) -> Option<Rejection> {
        match &mut self.phase {
            Phase::Isolated => Some(Rejection {
                isolated: true,
                retry_after: None,
            }),
            Phase::Open(period) => {
                let left = period.left(now);
                (left > delay).then_some(Rejection {
                    isolated: false,
                    retry_after: Some(left),
                })
            }
            _ => None,
        }
    }

    pub(crate) fn admit(
        &mut self,
        breaker: &Breaker,
        now: Timestamp,
    ) -> Result<(Ticket, Option<Transition>), Rejection> {
        if let Some(rejection) = self.rejection_after(Duration::ZERO, now) {
            return Err(rejection);
        }
        let no_room = Rejection {
            isolated: false,
            retry_after: None,
        };
        let mut transition = None;
        match &mut self.phase {
            Phase::Closed | Phase::Isolated => {}
            Phase::Open(_) => {
                self.enter(Phase::HalfOpen {
                    probing: 1,
                    successes: 0,
                    latest_probe: now,
                });
                transition = Some(Transition::HalfOpened);
            }
            Phase::HalfOpen {
                probing,
                latest_probe,
                ..
            } => {
                *latest_probe = now.min(*latest_probe);
                if now.since(*latest_probe) >= STUCK_PROBE {
                    *probing = 0;
                }
                if *probing >= breaker.or_defaults().probes {
                    return Err(no_room);
                }
                (*probing, *latest_probe) = (probing.saturating_add(1), now);
            }
            Phase::Recovering(period, spacer) => {
                let left = period.left(now).div_duration_f64(period.length);
                if left == 0.0 {
                    transition = Some(self.close());
                } else if !spacer.admits(1.0 - left * (1.0 - FIRST_RECOVERY_SHARE)) {
                    return Err(no_room);
                }
            }
        }
        Ok((Ticket(self.generation), transition))
    }

    /// Ends an admitted attempt, with what it showed, and frees its probe slot.
    pub(crate) fn settle(
        &mut self,
        breaker: &Breaker,
        ticket: Ticket,
        sample: Option<Sample>,
        now: Timestamp,
        random: impl FnOnce() -> f64,
    ) -> Option<Transition> {
        if ticket.0 != self.generation {
            return None;
        }
        if let Phase::HalfOpen { probing, .. } = &mut self.phase {
            *probing = probing.saturating_sub(1);
        }
        let sample = sample?;
        if self.state(now) == BreakerState::Closed && !matches!(self.phase, Phase::Closed) {
            // The recovery ran its course while this attempt was in flight.
            return Some(self.close());
        }
        let opens = match &mut self.phase {
            Phase::Closed => self.trips.record(breaker, sample, now),
            Phase::Recovering(..) => sample.failed,
            Phase::HalfOpen { successes, .. } => {
                let bad = sample.failed || self.trips.is_slow(breaker, sample, now);
                *successes = successes.saturating_add(1);
                if !bad && *successes >= breaker.or_defaults().probe_successes {
                    return Some(self.finish_probing(breaker, now));
                }
                bad
            }
            Phase::Open(_) | Phase::Isolated => false,
        };
        opens.then(|| self.open(breaker, now, random()))
    }

    pub(crate) fn isolate(&mut self) -> Option<Transition> {
        let changed = !self.is_isolated();
        self.enter(Phase::Isolated);
        changed.then_some(Transition::Opened(Duration::MAX))
    }

    pub(crate) fn reset(&mut self) -> Option<Transition> {
        let changed = !matches!(self.phase, Phase::Closed);
        Some(self.close()).filter(|_| changed)
    }

    fn open(&mut self, breaker: &Breaker, now: Timestamp, random: f64) -> Transition {
        let jitter = breaker.or_defaults().jitter;
        let length = jitter.apply(breaker.nominal_break(self.openings), random);
        self.openings = self.openings.saturating_add(1);
        self.enter(Phase::Open(Period { began: now, length }));
        Transition::Opened(length)
    }

    fn finish_probing(&mut self, breaker: &Breaker, now: Timestamp) -> Transition {
        if breaker.recovery != Some(true) {
            return self.close();
        }
        let last_break = breaker.nominal_break(self.openings.saturating_sub(1));
        let length = (last_break / 4).clamp(Duration::from_secs(1), Duration::from_secs(30));
        self.enter(Phase::Recovering(
            Period { began: now, length },
            Spacer::new(),
        ));
        Transition::Recovering(length)
    }

    fn close(&mut self) -> Transition {
        self.openings = 0;
        self.enter(Phase::Closed);
        Transition::Closed
    }

    fn enter(&mut self, phase: Phase) {
        self.phase = phase;
        self.generation = self.generation.wrapping_add(1);
        self.trips.forget_incident();
    }
}
