//! The rules of a [`Circuit`], with times in milliseconds.

use std::time::Duration;

use super::BreakerState::{Closed, HalfOpen, Open, Recovering};
use super::{Breaker, BreakerState, Caller, Circuit, Evidence, Ticket, Transition};
use crate::Jitter;
use crate::timestamp::Timestamp;

const ANSWERED: Evidence = Evidence::Answered(Duration::ZERO);
const FAILED: Evidence = Evidence::Failed(Duration::ZERO);
const NOTHING: Evidence = Evidence::Nothing;
const DEFAULT: Breaker = Breaker::new();

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

struct Fixture {
    breaker: Breaker,
    circuit: Circuit,
    now: Timestamp,
    tasks: u64,
}

impl Fixture {
    fn closed(breaker: Breaker) -> Self {
        Self {
            breaker: breaker.jitter(Jitter::None),
            circuit: Circuit::new(),
            now: Timestamp(0),
            tasks: 0,
        }
    }

    fn open(breaker: Breaker) -> Self {
        let mut fixture = Self::closed(breaker);
        fixture.attempts(19, FAILED);
        fixture.wait(1000).attempts(1, FAILED);
        assert_eq!(fixture.state(), Open);
        fixture
    }

    /// One whose break has just ended, and the probe that it then admits.
    fn probing(breaker: Breaker) -> (Self, Ticket) {
        let mut fixture = Self::open(breaker);
        fixture.wait_out_break();
        let probe = fixture.admit().unwrap();
        assert!(probe.is_probe());
        (fixture, probe)
    }

    fn wait(&mut self, millis: u64) -> &mut Self {
        self.now = self.now.plus(ms(millis));
        self
    }

    fn wait_out_break(&mut self) -> u64 {
        let left = self.circuit.break_left(self.now).unwrap().as_millis() as u64;
        self.wait(left);
        left
    }

    fn state(&mut self) -> BreakerState {
        self.circuit.state(self.now)
    }

    fn admit_as(&mut self, task: u64, inside_probe: Option<Ticket>) -> Option<Ticket> {
        let caller = Caller {
            task,
            inside_probe,
            waits: false,
        };
        Some(self.circuit.admit(&self.breaker, caller, self.now).ok()?.0)
    }

    /// For a new task.
    fn admit(&mut self) -> Option<Ticket> {
        self.tasks += 1;
        self.admit_as(self.tasks, None)
    }

    /// How many calls are rejected, of 999 at most, and the ticket of the next.
    fn rejections(&mut self) -> Option<(usize, Ticket)> {
        (0..999).find_map(|rejected| Some((rejected, self.admit()?)))
    }

    /// The tickets that a new task gets for `count` calls that it starts together.
    fn batch(&mut self, count: usize) -> Vec<Ticket> {
        self.tasks += 1;
        (0..count)
            .filter_map(|_| self.admit_as(self.tasks, None))
            .collect()
    }

    fn record(&mut self, ticket: Ticket, evidence: Evidence) -> Option<Transition> {
        (self.circuit).record(&self.breaker, ticket, evidence, self.now, || 0.5)
    }

    fn attempts(&mut self, count: usize, evidence: Evidence) -> &mut Self {
        for _ in 0..count {
            let ticket = self.admit().unwrap();
            self.record(ticket, evidence);
        }
        self
    }
}

#[test]
fn twenty_failures_over_a_second_open_it_unless_they_are_half_a_minute_apart() {
    for (before, gap, state) in [
        (19, 1000, Open),
        (18, 1000, Closed),
        (500, 999, Closed),
        (19, 29_999, Open),
        (19, 30_000, Closed),
    ] {
        let mut it = Fixture::closed(DEFAULT);
        it.attempts(before, FAILED).wait(gap).attempts(1, FAILED);
        assert_eq!(it.state(), state, "{before}, {gap}");
    }
}

#[test]
fn an_answer_restarts_the_count_and_the_second_but_no_evidence_does_not() {
    for (between, state) in [(ANSWERED, Closed), (NOTHING, Open)] {
        let mut it = Fixture::closed(DEFAULT);
        it.attempts(1, FAILED).wait(1000).attempts(1, between);
        assert_eq!(it.attempts(19, FAILED).state(), state);
    }
    let mut it = Fixture::closed(DEFAULT);
    it.attempts(1, FAILED).wait(1000).attempts(1, ANSWERED);
    assert_eq!(it.attempts(99, FAILED).state(), Closed);
}

#[test]
fn breaks_double_up_to_a_bound_that_follows_what_is_written() {
    let written = DEFAULT.break_for(ms(3000));
    for (breaker, seconds) in [
        (DEFAULT, [1, 2, 2, 2, 2, 2]),
        (written, [3, 6, 12, 24, 24, 24]),
        (written.max_break(ms(60_000)), [3, 6, 12, 24, 48, 60]),
        (DEFAULT.max_break(ms(5000)), [1, 2, 4, 5, 5, 5]),
    ] {
        let mut it = Fixture::open(breaker);
        for seconds in seconds {
            assert_eq!(it.wait_out_break(), seconds * 1000);
            it.attempts(1, FAILED);
        }
    }
}

#[test]
fn only_a_default_break_ends_after_fifty_rejections() {
    let mut it = Fixture::open(DEFAULT);
    for _ in 0..3 {
        let (rejected, probe) = it.rejections().unwrap();
        assert_eq!(rejected, 50);
        it.record(probe, FAILED);
    }
    for written in [DEFAULT.break_for(ms(1000)), DEFAULT.max_break(ms(2000))] {
        assert_eq!(Fixture::open(written).rejections(), None);
    }
}

#[test]
fn a_probe_in_flight_holds_back_the_next_for_one_default_break() {
    let (mut it, _) = Fixture::probing(DEFAULT);
    assert_eq!(it.rejections().unwrap().0, 50);
    assert_eq!(it.wait(999).admit(), None);
    let third = it.wait(1).admit().unwrap();
    // The first two have lost their slots.
    it.record(third, NOTHING);
    assert_eq!(it.rejections().unwrap().0, 0);

    let (mut it, _) = Fixture::probing(DEFAULT.break_for(ms(1000)));
    assert_eq!(it.wait(59_999).rejections(), None);
    assert!(it.wait(1).admit().is_some());
}

#[test]
fn the_answer_to_an_earlier_probe_ends_only_a_default_break() {
    for (breaker, state) in [(DEFAULT, Closed), (DEFAULT.break_for(ms(1000)), Open)] {
        let (mut it, first) = Fixture::probing(breaker.probes(2));
        let second = it.admit().unwrap();
        assert_eq!(it.record(first, FAILED), Some(Transition::Opened(ms(2000))));
        it.record(second, ANSWERED);
        assert_eq!(it.state(), state);
    }
}

#[test]
fn the_failure_of_an_earlier_probe_starts_no_break_but_extends_the_trial() {
    let (mut it, first) = Fixture::probing(DEFAULT.probes(2));
    let second = it.admit().unwrap();
    it.record(first, FAILED);
    it.wait(2000).attempts(1, NOTHING);
    assert_eq!(it.wait(3000).record(second, FAILED), None);
    assert_eq!(it.wait(4999).state(), HalfOpen);
    assert_eq!(it.wait(1).state(), Closed);
}

#[test]
fn a_call_inside_or_beside_a_probe_is_part_of_it() {
    let (mut it, probe) = Fixture::probing(DEFAULT);
    let task = it.tasks;
    assert_eq!(it.admit_as(task, None), Some(probe));
    assert_eq!(it.admit(), None);
    assert_eq!(it.wait(1).admit_as(task, None), None);
    assert_eq!(it.admit_as(0, Some(probe)), Some(probe));
    // The slot comes back with the last of the three.
    for _ in 0..3 {
        assert_eq!(it.admit(), None);
        it.record(probe, NOTHING);
    }
    assert!(it.admit().is_some_and(|next| next != probe));
}

#[test]
fn each_call_beside_a_probe_adds_fifty_rejections_and_a_nested_one_adds_none() {
    for (beside, nested, rejections) in [(2, 0, 150), (0, 2, 50)] {
        for has_failed in [false, true] {
            let (mut it, probe) = Fixture::probing(DEFAULT);
            (0..beside).for_each(|_| assert_eq!(it.admit_as(it.tasks, None), Some(probe)));
            (0..nested).for_each(|_| assert_eq!(it.admit_as(0, Some(probe)), Some(probe)));
            if has_failed {
                it.record(probe, FAILED);
            }
            assert_eq!(it.rejections().unwrap().0, rejections);
            assert_eq!(it.rejections().unwrap().0, 50);
        }
    }
}

#[test]
fn only_a_probe_that_follows_a_failed_one_and_a_default_break_is_limited_in_width() {
    for (breaker, widths) in [
        (DEFAULT, [500, 32, 32, 500, 32]),
        (DEFAULT.max_break(ms(2000)), [500; 5]),
    ] {
        let mut it = Fixture::open(breaker);
        let admitted = [FAILED, FAILED, NOTHING, FAILED, ANSWERED].map(|evidence| {
            let tickets = it.wait(2000).batch(500);
            for &ticket in &tickets {
                it.record(ticket, evidence);
            }
            tickets.len()
        });
        assert_eq!((admitted, it.state()), (widths, Closed));
    }
}

#[test]
fn a_probe_succeeds_once_however_many_parts_it_has() {
    let (mut it, probe) = Fixture::probing(DEFAULT.probe_successes(2));
    it.admit_as(0, Some(probe)).unwrap();
    assert_eq!([(); 2].map(|()| it.record(probe, ANSWERED)), [None; 2]);
    assert_eq!(it.attempts(1, ANSWERED).state(), Closed);
}

#[test]
fn a_probe_that_has_failed_takes_no_more_parts_and_reopens_once() {
    let (mut it, probe) = Fixture::probing(DEFAULT);
    it.admit_as(0, Some(probe)).unwrap();
    assert_eq!(it.record(probe, FAILED), Some(Transition::Opened(ms(2000))));
    assert_eq!(it.admit_as(0, Some(probe)), None);
    assert_eq!(it.record(probe, FAILED), None);
}

#[test]
fn probes_that_show_nothing_close_it_after_five_seconds_or_the_break() {
    for (breaker, trial) in [(DEFAULT, 5000), (DEFAULT.break_for(ms(9000)), 9000)] {
        let (mut it, probe) = Fixture::probing(breaker);
        it.record(probe, NOTHING);
        assert_eq!(it.wait(trial - 1).attempts(1, NOTHING).state(), HalfOpen);
        assert_eq!(it.wait(1).state(), Closed);
        assert!(!it.admit().unwrap().is_probe());
    }
}

#[test]
fn it_waits_for_the_probes_of_the_trial_and_not_for_later_ones() {
    for (evidence, state) in [(NOTHING, Closed), (FAILED, Open)] {
        let (mut it, probe) = Fixture::probing(DEFAULT);
        assert!(it.wait(10_000).admit().unwrap().is_probe());
        it.record(probe, evidence);
        assert_eq!(it.state(), state);
    }
}

#[test]
fn thirty_seconds_without_a_call_after_a_break_close_it() {
    for (rejections, pause) in [(0, 1000), (50, 0)] {
        let mut it = Fixture::open(DEFAULT);
        (0..rejections).for_each(|_| assert_eq!(it.admit(), None));
        assert_eq!(it.wait(pause + 29_999).state(), HalfOpen);
        assert_eq!(it.wait(1).state(), Closed);
    }
}

#[test]
fn a_retry_is_rejected_beforehand_only_if_the_break_should_outlast_its_delay() {
    // At a call each 10 ms, the 40 that are left take about 400 ms.
    for (breaker, delay, rejected) in [
        (DEFAULT, 400, true),
        (DEFAULT, 500, false),
        (DEFAULT.break_for(ms(1000)), 899, true),
        (DEFAULT.break_for(ms(1000)), 900, false),
    ] {
        let mut it = Fixture::open(breaker);
        (0..10).for_each(|_| assert_eq!(it.wait(10).admit(), None));
        let rejection = it.circuit.rejection_after(ms(delay), it.now);
        assert_eq!(rejection.is_some(), rejected, "{delay}");
    }
}

#[test]
fn hedging_stops_while_many_attempts_fail_though_it_stays_closed() {
    let mut it = Fixture::closed(DEFAULT);
    let allows = |it: &mut Fixture| it.circuit.allows_hedges(&it.breaker, it.now);
    for failures in 1..=99 {
        it.wait(100).attempts(1, FAILED).attempts(1, ANSWERED);
        assert_eq!((allows(&mut it), it.state()), (failures < 8, Closed));
    }
    assert!(!allows(it.wait(29_999)));
    assert!(allows(it.wait(1)));
}

#[test]
fn a_recovery_reopens_by_the_rule_of_a_closed_breaker() {
    let (mut it, probe) = Fixture::probing(DEFAULT.break_for(ms(40_000)).recovery(true));
    it.record(probe, ANSWERED);
    for _ in 0..20 {
        assert_eq!(it.wait(100).state(), Recovering);
        let (_, ticket) = it.rejections().unwrap();
        it.record(ticket, FAILED);
    }
    assert_eq!(it.wait_out_break(), 80_000);
}

#[test]
fn a_recovery_admits_the_rest_of_its_probe_and_its_failures_count_afterwards() {
    let (mut it, probe) = Fixture::probing(DEFAULT.recovery(true));
    it.record(probe, ANSWERED);
    for _ in 0..19 {
        let nested = it.admit_as(0, Some(probe)).unwrap();
        it.record(nested, FAILED);
    }
    assert_eq!(it.wait(1000).state(), Closed);
    assert_eq!(it.attempts(1, FAILED).state(), Open);
}
