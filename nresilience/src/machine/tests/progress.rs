//! What progress and `reset_after` start afresh.

use super::*;

/// The attempt in `slot` reports progress at this time.
fn save(bench: &Bench, call: &mut Call, slot: usize, millis: u64) {
    let saved = Some(Timestamp(0).plus(ms(millis)));
    let progress = Progress {
        saved,
        ..Progress::default()
    };
    bench.at(millis).say(call, slot, progress);
}

#[test]
fn the_count_and_the_backoff_start_afresh_and_one_retry_is_free() {
    let bench = Bench::new(exact());
    let mut call = bench.begin();
    bench.after(&mut call, DOWN);
    assert_eq!(bench.after(&mut call, DOWN), "back off to 300, start 0");
    save(&bench, &mut call, 0, 1000);
    assert_eq!(
        [(); 3].map(|()| (bench.after(&mut call, DOWN), bench.tokens().unwrap())),
        [
            ("back off to 1100, start 0".into(), 8.0),
            ("back off to 1300, start 0".into(), 7.0),
            ("attempts_exhausted".into(), 7.0)
        ]
    );
}

#[test]
fn that_retry_waits_100_ms_even_with_no_backoff() {
    let bench = Bench::new(Policy::builder().no_backoff());
    let mut call = bench.begin();
    save(&bench, &mut call, 0, 0);
    assert_eq!(bench.after(&mut call, DOWN), "back off to 100, start 0");
    assert_eq!(bench.after(&mut call, DOWN), "start 0");
}

#[test]
fn the_timeout_restarts_and_only_a_written_deadline_stays() {
    let timeout = exact().attempt_timeout(ms(10_000));
    for (builder, deadline) in [(exact(), 39_000), (timeout.deadline(ms(30_000)), 30_000)] {
        let bench = Bench::new(builder);
        let mut call = bench.begin();
        save(&bench, &mut call, 0, 9000);
        assert_eq!(millis(call.time.deadline), deadline);
        assert_eq!(
            bench.obey(&mut call),
            "run to 19000, cancel 0, back off to 19100, start 0"
        );
    }
}

#[test]
fn it_closes_the_breaker_and_a_later_failure_shows_nothing() {
    let bench = Bench::new(exact().breaker(BRITTLE));
    bench.answer(&mut bench.begin(), 0, DOWN);
    let mut probe = bench.at(1000).tell(Call::begin);
    assert!(probe.first.unwrap().ticket.is_probe());
    save(&bench, &mut probe, 0, 1010);
    bench.answer(&mut probe, 0, DOWN);
    assert_eq!(bench.policy.status().breaker(), Some(BreakerState::Closed));
}

#[test]
fn the_work_stays_unrepeatable_whatever_the_last_verdict_proves() {
    let bench = Bench::new(exact().repeatable_if_unsent());
    let mut call = bench.begin();
    save(&bench, &mut call, 0, 0);
    assert_eq!(
        bench.after(&mut call, DOWN.not_carried_out()),
        "back off to 100, start 0"
    );
    assert_eq!(bench.enclosing.get().effect, Effect::Once);

    let bench = Bench::new(exact().repeatable(false));
    let mut call = bench.begin();
    save(&bench, &mut call, 0, 0);
    assert_eq!(
        bench.after(&mut call, DOWN),
        "attempts_exhausted not_repeatable"
    );
}

#[test]
fn a_copy_that_advances_wins_its_race_and_is_not_hedged_again() {
    let (bench, mut call) = racing();
    save(&bench, &mut call, 1, 60);
    // The loser is no longer heard.
    save(&bench, &mut call, 0, 70);
    assert_eq!(
        bench.obey(&mut call),
        "cancel 0, run to 10060, cancel 1, back off to 10160, start 0"
    );
}

#[test]
fn a_long_attempt_restarts_the_count_but_pays_and_lifts_no_protection() {
    for (took, footprint, expected, tokens) in [
        (999, Footprint::NONE, "attempts_exhausted", 9.0),
        (1000, Footprint::NONE, "back off to 1200, start 0", 8.0),
        (1000, waits(&[(200, 201)]), "attempts_exhausted", 9.0),
        (1000, WRITE, "attempts_exhausted nested_work", 9.0),
    ] {
        let bench = Bench::new(exact().attempts(2).reset_after(ms(1000)));
        let mut call = bench.begin();
        bench.after(&mut call, DOWN);
        nested(&mut call, 0, footprint);
        assert_eq!(bench.at(100 + took).after(&mut call, DOWN), expected);
        assert_eq!(bench.tokens(), Some(tokens));
    }
}
