//! `on_rejection = "wait"`.

use super::*;
use crate::OnRejection;
use crate::control::waiters::Control;

fn waiting() -> PolicyBuilder {
    exact().on_rejection(OnRejection::Wait)
}

/// Its breaker opened at time zero.
fn opened(builder: PolicyBuilder) -> Bench {
    let bench = Bench::new(builder.breaker(BRITTLE));
    bench.answer(&mut bench.begin(), 0, DOWN);
    bench.enclosing.take();
    bench
}

/// The actions from the last wait on.
fn last_wait(actions: &str) -> &str {
    &actions[actions.rfind("wait").unwrap()..]
}

fn waiters(bench: &Bench) -> [usize; 2] {
    [Control::Breaker, Control::Budget]
        .map(|control| Plan::new(&bench.policy).waiter_count(control))
}

#[test]
fn a_wait_for_the_breaker_uses_no_attempt_and_a_failed_probe_does() {
    let bench = opened(waiting().attempts(2));
    let mut call = bench.begin();
    assert_eq!(waiters(&bench), [1, 0]);
    assert_eq!(last_wait(&bench.obey(&mut call)), "wait to 1000, start 0");
    assert_eq!(waiters(&bench), [0, 0]);
    // The enclosing attempt is excused the wait.
    assert_eq!(bench.enclosing.get().waited(Timestamp(0)), ms(1000));
    assert_eq!(
        last_wait(&bench.after(&mut call, DOWN)),
        "wait to 2000, start 0"
    );
    assert_eq!(bench.after(&mut call, DOWN), "attempts_exhausted");
}

#[test]
fn the_deadline_ends_a_wait() {
    let bench = opened(waiting().deadline(ms(250)));
    assert_eq!(
        bench.obey(&mut bench.begin()),
        "wait to 100, wait to 200, wait to 250, deadline_exceeded BreakerOpen"
    );
    assert_eq!(waiters(&bench), [0, 0]);
}

#[test]
fn a_drain_or_a_drop_gives_back_the_place_and_the_token() {
    for drains in [true, false] {
        let bench = Bench::new(waiting().breaker(BRITTLE));
        let mut call = bench.begin();
        bench.answer(&mut call, 0, DOWN);
        bench.tell(|input| call.next_action(input));
        // It pays only when its backoff is over.
        assert_eq!(bench.tokens(), Some(10.0));
        bench.at(100).tell(|input| call.handle_timeout(input));
        assert_eq!((waiters(&bench), bench.tokens()), ([1, 0], Some(9.0)));
        if drains {
            bench.grace.set(Timestamp(0).plus(ms(5000)));
            assert_eq!(bench.obey(&mut call), "draining");
        } else {
            bench.tell(|input| call.handle_drop(None, input));
        }
        assert_eq!((waiters(&bench), bench.tokens()), ([0, 0], Some(10.0)));
        assert!(!bench.enclosing.get().is_active());
    }
}

#[test]
fn a_new_call_does_not_take_the_probe_from_a_waiter() {
    let bench = opened(waiting());
    let mut first = bench.begin();
    let second = bench.at(1000).tell(Call::begin);
    assert!(second.first.is_none());
    bench.tell(|input| first.handle_timeout(input));
    assert!(first.first.unwrap().ticket.is_probe());
}

#[test]
fn a_retry_waits_for_its_token() {
    let bench = Bench::new(waiting().budget(one_token(2.0)));
    assert_eq!(
        bench.play(&[DOWN, DOWN]),
        [
            "back off to 100, start 0",
            "back off to 300, wait to 400, wait to 500, wait to 600, start 0"
        ]
    );
}

#[test]
fn a_refusal_uses_no_attempt_and_is_waited_out_for_100_ms_or_more() {
    let bench = Bench::new(waiting().attempts(1));
    let refused = Verdict::refused();
    assert_eq!(
        bench.play(&[
            refused.after(ms(5)),
            refused.after(ms(400)),
            refused,
            refused,
            DOWN
        ]),
        [
            "wait to 100, start 0",
            "wait to 500, start 0",
            "wait to 1500, start 0",
            "wait to 2500, start 0",
            "attempts_exhausted"
        ]
    );
    assert_eq!(bench.tokens(), Some(10.0));
}

#[test]
fn it_outlasts_nested_retries_and_never_repeats_a_nested_write() {
    let rejected = Verdict::refused().local();
    for (footprint, verdict, expected) in [
        (SPENT, DOWN, "back off to 100, start 0"),
        (SPENT, rejected, "back off to 1000, start 0"),
        (Footprint::NONE, rejected, "wait to 1000, start 0"),
        (WRITE, DOWN, "attempts_exhausted nested_work"),
        (WRITE, rejected, "attempts_exhausted nested_work"),
    ] {
        let bench = Bench::new(waiting());
        let mut call = bench.begin();
        nested(&mut call, 0, footprint);
        assert_eq!(bench.after(&mut call, verdict), expected);
    }
}

#[test]
fn a_pushback_is_bounded_only_by_max_pushback() {
    let hour = Verdict::throttled().after(ms(3_600_000));
    let (forever, limit) = (Policy::forever(), ms(3_599_999));
    assert_eq!(
        Bench::new(forever).play(&[hour]),
        ["back off to 3600000, start 0"]
    );
    assert_eq!(
        Bench::new(Policy::forever().max_pushback(limit)).play(&[hour]),
        ["pushback_too_long"]
    );
}
