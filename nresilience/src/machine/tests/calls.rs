//! Retries, timeouts, races and blame.

use super::*;

#[test]
fn a_hang_is_cut_retried_and_ended_by_the_deadline() {
    let bench = Bench::new(exact());
    let mut call = bench.begin();
    assert_eq!(
        [(); 3].map(|()| bench.obey(&mut call)),
        [
            "run to 10000, cancel 0, back off to 10100, start 0",
            "run to 20100, cancel 0, back off to 20300, start 0",
            "run to 30000, cancel 0, deadline_exceeded DeadlineExceeded",
        ]
    );
    assert_eq!((bench.tokens(), bench.enclosing.get()), (Some(8.0), SPENT));
}

#[test]
fn the_plain_start_is_the_one_that_begin_makes() {
    for (builder, is_plain) in [
        (Policy::http(), true),
        (exact().deadline(ms(50)), true),
        (exact().attempts(1), false),
        (exact().repeatable_if_unsent(), false),
        (exact().ambient_deadline(true), false),
    ] {
        let bench = Bench::new(builder);
        let plain = Call::begin_plainly(&Plan::new(&bench.policy), BodyKind::Plain);
        let plain = plain.map(|(time, ticket)| (time, RunningAttempt::first(time, ticket)));
        let begun = bench.begin();
        let begun = is_plain.then(|| (begun.time, begun.first.unwrap()));
        assert_eq!(format!("{plain:?}"), format!("{begun:?}"));
    }
}

#[test]
fn a_refusal_is_free_and_an_empty_budget_rejects_after_a_pause() {
    let bench = Bench::new(
        exact()
            .attempts(9)
            .budget(Budget::new().min_per_second(0.0).burst(1)),
    );
    assert_eq!(
        bench.play(&[
            Verdict::refused().after(ms(5)),
            Verdict::throttled().after(ms(70)),
            Verdict::TRANSIENT
        ]),
        [
            "back off to 5, start 0",
            "back off to 75, start 0",
            "pause to 175, budget_exhausted"
        ]
    );
    // Of its waits, the enclosing attempt is excused those that no failure caused.
    assert_eq!(bench.enclosing.get().waited(Timestamp(0)), ms(75));
}

#[test]
fn a_drain_calls_off_the_retry_and_returns_its_token() {
    let bench = Bench::new(exact());
    let mut call = bench.begin();
    bench.answer(&mut call, 0, Verdict::TRANSIENT);
    assert!(matches!(
        bench.tell(|input| call.next_action(input)),
        Action::Retry(_)
    ));
    assert_eq!(bench.tokens(), Some(9.0));
    bench.grace.set(Timestamp(0).plus(ms(5000)));
    assert_eq!(
        (&*bench.obey(&mut call), bench.tokens()),
        ("draining", Some(10.0))
    );
}

#[test]
fn unrepeatable_work_is_claimed_while_it_runs_and_proof_takes_that_back() {
    let unsent = Verdict::TRANSIENT.not_carried_out();
    for (builder, verdict, effect) in [
        (exact().repeatable_if_unsent(), unsent, Effect::None),
        (
            exact().repeatable_if_unsent(),
            Verdict::throttled(),
            Effect::Once,
        ),
        (
            exact().repeatable_if_unsent(),
            Verdict::OK.not_carried_out(),
            Effect::Once,
        ),
        (exact().repeatable(false), unsent, Effect::Once),
    ] {
        let bench = Bench::new(builder);
        let mut call = bench.begin();
        assert_eq!(bench.enclosing.get().at_worst(), WRITE);
        bench.answer(&mut call, 0, verdict);
        assert_eq!(
            bench.enclosing.get(),
            Footprint::of(effect, Retries::Left),
            "{verdict}"
        );
    }
}

#[test]
fn a_rival_attempt_denies_writes_and_retries() {
    let bench = Bench::new(exact().repeatable(false));
    bench.rival.set(WRITE);
    assert_eq!(bench.obey(&mut bench.begin()), "permanent AlreadyStarted");

    let bench = Bench::new(exact());
    bench.rival.set(SPENT);
    assert_eq!(
        bench.play(&[Verdict::TRANSIENT]),
        ["back off to 100, attempts_exhausted parallel_retries"]
    );
    assert_eq!(bench.tokens(), Some(10.0));
}

#[test]
fn each_ending_shows_what_the_rule_of_blame_says() {
    use crate::control::breaker::Evidence::{Answered, Failed, Nothing};
    use crate::machine::evidence::Ending::{Dropped, Result};
    let bench = Bench::new(exact());
    let call = bench.begin();
    let mut attempt = call.first.unwrap();
    attempt.inner = waits(&[(100, 500)]);
    bench.now.set(Elapsed::at(ms(1000)));
    let had = ms(600);
    for (ending, evidence) in [
        (Result(Verdict::OK), Answered(had)),
        (Result(Verdict::PERMANENT), Answered(had)),
        (Result(Verdict::TRANSIENT), Failed(had)),
        (Result(Verdict::TRANSIENT.declined(true)), Failed(had)),
        (Result(Verdict::TRANSIENT.local()), Nothing),
        (Result(Verdict::throttled()), Nothing),
        (Result(Verdict::refused()), Nothing),
        (Dropped(Some(Elapsed::at(ms(1199)))), Failed(had)),
        (Dropped(Some(Elapsed::at(ms(1200)))), Nothing),
        (Dropped(None), Nothing),
    ] {
        let of = |attempt| bench.tell(|input| call.evidence(&attempt, ending, input));
        assert_eq!(of(attempt), evidence, "{ending:?}");
        let mut in_hook = attempt;
        in_hook.time.step = Step::Admit;
        assert_eq!(of(in_hook), Nothing);
    }
}

#[test]
fn a_callers_deadline_cuts_without_blame() {
    let breaker = Breaker::new().consecutive_failures(1);
    let bench = Bench::new(exact().ambient_deadline(true).breaker(breaker));
    assert_eq!(
        bench.obey(&mut bench.begin()),
        "run to 2000, cancel 0, deadline_exceeded DeadlineExceeded"
    );
    assert_eq!(bench.policy.status().breaker(), Some(BreakerState::Closed));
}

#[test]
fn a_nested_write_lifts_the_presets_timeout_and_not_a_written_one() {
    for (builder, expected) in [
        (
            exact(),
            "run to 10000, run to 30000, cancel 0, deadline_exceeded DeadlineExceeded",
        ),
        (
            exact().attempt_timeout(ms(10_000)),
            "run to 10000, cancel 0, attempts_exhausted nested_work AttemptTimeout",
        ),
    ] {
        let bench = Bench::new(builder);
        let mut call = bench.begin();
        nested(&mut call, 0, WRITE);
        assert_eq!(bench.obey(&mut call), expected);
    }
}

#[test]
fn a_race_keeps_the_result_that_says_most() {
    let (bench, mut call) = racing();
    assert!(bench.answer(&mut call, 1, Verdict::OK));
    assert_eq!(bench.obey(&mut call), "cancel 0, succeeded");

    let (bench, mut call) = racing();
    assert!(bench.answer(&mut call, 0, Verdict::PERMANENT));
    assert!(!bench.answer(&mut call, 1, Verdict::TRANSIENT));
    assert_eq!(bench.obey(&mut call), "permanent");
}

#[test]
fn a_copy_cannot_win_against_one_that_is_writing() {
    let (bench, mut call) = racing();
    nested(&mut call, 0, WRITE);
    assert!(!bench.answer(&mut call, 1, Verdict::OK));
    assert!(matches!(
        bench.tell(|input| call.next_action(input)),
        Action::Cancel(1, None)
    ));
}

#[test]
fn a_body_that_uses_up_its_input_is_retried_only_before_it_starts() {
    let mut bench = Bench::new(exact());
    bench.body = BodyKind::Consuming;
    let mut call = bench.begin();
    call.first.as_mut().unwrap().time.step = Step::Queue;
    bench.answer(&mut call, 0, Verdict::refused());
    assert_eq!(bench.obey(&mut call), "back off to 1000, start 0");
    bench.answer(&mut call, 0, Verdict::TRANSIENT);
    assert_eq!(bench.obey(&mut call), "attempts_exhausted");
    assert_eq!(bench.enclosing.get().retries, Retries::Left);
}

#[test]
fn a_drop_spends_retries_only_once_one_has_started() {
    for (retried, retries) in [(false, Retries::Left), (true, Retries::Spent)] {
        let bench = Bench::new(exact());
        let mut call = bench.begin();
        bench.answer(&mut call, 0, Verdict::TRANSIENT);
        if retried {
            bench.obey(&mut call);
        }
        bench.tell(|input| call.handle_drop(None, input));
        assert_eq!(
            bench.enclosing.get(),
            Footprint::of(Effect::Repeatable, retries)
        );
        assert!(matches!(
            bench.events.borrow().last(),
            Some(EventKind::Dropped { .. })
        ));
    }
}
