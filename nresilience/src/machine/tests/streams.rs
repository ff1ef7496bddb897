//! What a stream tells its call: that it is open, has given an item, or has passed a checkpoint.

use super::*;
use crate::error::Cause;

const OPENED: Progress = Progress {
    moving: None,
    saved: None,
    opened: true,
    delivered: false,
    checkpoint: false,
};
const ITEM: Progress = Progress {
    delivered: true,
    ..OPENED
};
const CHECKPOINT: Progress = Progress {
    checkpoint: true,
    ..ITEM
};

fn streaming(builder: PolicyBuilder, body: BodyKind) -> (Bench, Call) {
    let bench = Bench {
        body,
        ..Bench::new(builder)
    };
    let call = bench.begin();
    (bench, call)
}

#[test]
fn only_a_stream_that_resumes_is_retried_after_an_item_and_a_checkpoint_makes_that_free() {
    use BodyKind::{Resumable, Stream};
    for (body, said, expected) in [
        (Stream, OPENED, "pause to 200, budget_exhausted"),
        (Stream, ITEM, "attempts_exhausted not_resumable"),
        (Resumable, ITEM, "pause to 200, budget_exhausted"),
        (Resumable, CHECKPOINT, "back off to 200, start 0"),
    ] {
        let (bench, mut call) = streaming(exact().budget(one_token(0.0)), body);
        assert_eq!(bench.after(&mut call, DOWN), "back off to 100, start 0");
        bench.say(&mut call, 0, said);
        assert_eq!(bench.after(&mut call, DOWN), expected, "{body:?}");
    }
}

#[test]
fn a_checkpoint_lifts_no_protection() {
    let (bench, mut call) = streaming(exact(), BodyKind::Resumable);
    nested(&mut call, 0, WRITE);
    bench.say(&mut call, 0, CHECKPOINT);
    assert_eq!(
        bench.after(&mut call, DOWN),
        "attempts_exhausted nested_work"
    );

    let (bench, mut call) = streaming(exact().repeatable_if_unsent(), BodyKind::Resumable);
    bench.say(&mut call, 0, CHECKPOINT);
    assert_eq!(
        bench.after(&mut call, DOWN.not_carried_out()),
        "attempts_exhausted not_repeatable"
    );
}

#[test]
fn an_open_stream_has_only_a_written_deadline_and_a_reopening_has_its_bounds_afresh() {
    let (bench, mut call) = streaming(exact().deadline(ms(60_000)), BodyKind::Resumable);
    bench.say(&mut call, 0, OPENED);
    assert_eq!(
        bench.obey(&mut call),
        "run to 60000, cancel 0, deadline_exceeded DeadlineExceeded"
    );

    let (bench, mut call) = streaming(exact(), BodyKind::Resumable);
    bench.say(&mut call, 0, OPENED);
    assert_eq!(bench.tell(|input| call.alarm(input)), Elapsed::NEVER);
    assert_eq!(
        bench.at(500_000).after(&mut call, DOWN),
        "back off to 500100, start 0"
    );
    let alarm = bench.tell(|input| call.alarm(input));
    assert_eq!([alarm, call.time.deadline].map(millis), [510_100, 530_000]);
}

#[test]
fn a_cut_counts_against_the_breaker_only_before_the_first_item() {
    for (said, is_closed) in [(OPENED, false), (ITEM, true)] {
        let (bench, mut call) = streaming(exact().breaker(BRITTLE), BodyKind::Stream);
        bench.say(&mut call, 0, said);
        bench.answer(&mut call, 0, DOWN);
        assert_eq!(
            Plan::new(&bench.policy).ticket_if_closed().is_some(),
            is_closed
        );
    }
}

#[test]
fn retries_that_led_to_an_item_are_not_spent() {
    for (said, retries) in [(OPENED, Retries::Spent), (ITEM, Retries::Left)] {
        let (bench, mut call) = streaming(exact(), BodyKind::Stream);
        bench.after(&mut call, DOWN);
        bench.say(&mut call, 0, said);
        bench.tell(|input| call.handle_drop(None, input));
        assert_eq!(
            bench.enclosing.get(),
            Footprint::of(Effect::Repeatable, retries)
        );
    }
}

#[test]
fn a_stream_is_not_hedged() {
    let bench = Bench {
        body: BodyKind::Stream,
        ..racing().0
    };
    assert_eq!(
        bench.obey(&mut bench.begin()),
        "run to 10000, cancel 0, back off to 10100, start 0"
    );
}

#[test]
fn an_idle_timeout_counts_only_if_the_dependency_had_over_half_of_it() {
    for (queued_until, is_closed) in [(2499, false), (2500, true)] {
        let (bench, mut call) = streaming(exact().breaker(BRITTLE), BodyKind::Stream);
        bench.at(2000).say(&mut call, 0, OPENED);
        nested(&mut call, 0, waits(&[(2000, queued_until)]));
        let stalled = AttemptResult::library(Cause::IdleTimeout(ms(1000)));
        bench
            .at(3000)
            .tell(|input| call.handle_result(0, stalled, input));
        assert_eq!(
            Plan::new(&bench.policy).ticket_if_closed().is_some(),
            is_closed
        );
    }
}
