//! Watching for late wake-ups.

use super::*;

fn watching() -> Bench {
    let builder = exact().attempts(1).attempt_timeout(ms(400));
    Bench::new(builder.breaker(BRITTLE).max_runtime_lag(ms(50)))
}

/// Wakes the call `late` ms after the time that it asks for, and gives that time.
fn wake(bench: &Bench, call: &mut Call, late: u64) -> u128 {
    let Action::Run(until) = bench.tell(|input| call.next_action(input)) else {
        panic!("its attempt has ended");
    };
    bench.now.set(until.plus(ms(late)));
    bench.tell(|input| call.handle_timeout(input));
    millis(until)
}

fn is_closed(bench: &Bench) -> bool {
    Plan::new(&bench.policy).ticket_if_closed().is_some()
}

#[test]
fn wake_ups_grow_rarer_and_when_they_are_on_time_a_timeout_counts() {
    let bench = watching();
    let mut call = bench.begin();
    let asked: Vec<_> = (0..8).map(|_| wake(&bench, &mut call, 0)).collect();
    assert_eq!(asked, [50, 100, 150, 200, 250, 312, 390, 400]);
    assert_eq!(
        bench.obey(&mut call),
        "cancel 0, attempts_exhausted AttemptTimeout"
    );
    assert!(!is_closed(&bench));
}

#[test]
fn one_wake_up_beyond_the_limit_makes_the_timeout_no_evidence() {
    for (late, stays_closed) in [(50, false), (51, true)] {
        let bench = watching();
        let mut call = bench.begin();
        wake(&bench, &mut call, late);
        assert!(bench.obey(&mut call).ends_with("AttemptTimeout"));
        assert_eq!(is_closed(&bench), stays_closed, "{late} ms late");
    }
}

#[test]
fn after_a_second_only_an_attempt_that_lost_a_quarter_of_its_time_is_excused() {
    for (late, stays_closed) in [(1000, false), (1001, true)] {
        let builder = exact().attempts(1).attempt_timeout(ms(4000));
        let bench = Bench::new(builder.breaker(BRITTLE).max_runtime_lag(ms(50)));
        let mut call = bench.begin();
        wake(&bench, &mut call, late);
        assert!(bench.obey(&mut call).ends_with("AttemptTimeout"));
        assert_eq!(is_closed(&bench), stays_closed, "{late} ms late");
    }
}

#[test]
fn a_timeout_that_passed_while_the_runtime_was_blocked_is_due_at_once_and_counted_once() {
    let bench = watching();
    let mut call = bench.begin();
    bench.tell(|input| call.next_action(input));
    for _ in 0..2 {
        let action = bench.at(900).tell(|input| call.next_action(input));
        assert!(matches!(action, Action::Run(until) if millis(until) == 400));
    }
    assert_eq!(call.round.lag.total, ms(850));
}

#[test]
fn a_backoff_is_not_lateness() {
    let backoff = Backoff::new().transient_base(ms(500)).jitter(Jitter::None);
    let bench = Bench::new(exact().backoff(backoff).max_runtime_lag(ms(50)));
    let mut call = bench.begin();
    wake(&bench, &mut call, 0);
    assert!(matches!(
        bench.tell(|input| call.next_action(input)),
        Action::Run(_)
    ));
    assert_eq!(bench.after(&mut call, DOWN), "back off to 550, start 0");
    assert!(!bench.tell(|input| input.plan.is_saturated(input.timestamp)));
}

#[test]
fn a_blocking_call_has_no_runtime_to_watch() {
    let mut bench = watching();
    bench.body = BodyKind::Blocking;
    let mut call = bench.begin();
    assert_eq!(wake(&bench, &mut call, 500), 400);
    assert!(!bench.tell(|input| input.plan.is_saturated(input.timestamp)));
}
