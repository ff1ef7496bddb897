//! When a stream is opened again, and what its consumer sees.

use futures_util::stream::FusedStream;
use futures_util::{FutureExt, Stream, StreamExt, TryStreamExt};
use nresilience::{Failure, Safeguard, StopReason, Verdict, resilient};
use nresilience_tests::{Said, Timeline, exact, ms, timed};

use crate::source::{CUT, Fail, Hang, Item, Open, Source, Wait, all, read};

type Failed = Failure<Said>;

#[resilient(stream, backoff(jitter = "none"))]
async fn retried(source: &Source) -> Result<impl Stream<Item = Result<u32, Failed>>, Failed> {
    Ok(source.open(0).await?.err_into())
}

#[resilient(resume(after = |n| Some(*n)), backoff(jitter = "none"))]
async fn resumed(
    source: &Source,
    after: u32,
) -> Result<impl Stream<Item = Result<u32, Failed>>, Failed> {
    Ok(source.open(after).await?.err_into())
}

#[tokio::test(start_paused = true)]
async fn a_failure_before_the_first_item_is_retried_and_one_after_it_is_the_last_item() {
    for by_attribute in [false, true] {
        let source = Source::new(&[&[CUT], &[Open, CUT], &[Open, Item, Item, CUT, Item]]);
        let policy = exact().attempts(9).build();
        let (items, failure) = match by_attribute {
            true => read(retried(&source).await.unwrap()).await,
            false => read(source.retried(&policy)).await,
        };
        assert_eq!(items, [1, 2]);
        assert_eq!(source.openings(), [(0, 0), (100, 0), (300, 0)]);
        let failure = failure.unwrap();
        assert_eq!(failure.error(), Some(&Said(3, Verdict::TRANSIENT)));
        assert_eq!((failure.attempt_count(), failure.may_have_run()), (3, true));
    }
}

#[tokio::test(start_paused = true)]
async fn a_failure_says_that_the_stream_could_not_be_resumed() {
    let source = Source::new(&[&[Open, Item, CUT]]);
    let failure = read(retried(&source).await.unwrap()).await.1.unwrap();
    assert_eq!(failure.safeguard(), Some(Safeguard::NotResumable));
    assert!(
        failure
            .to_string()
            .ends_with("has no checkpoint to resume from)")
    );
}

#[tokio::test(start_paused = true)]
async fn the_function_returns_with_the_first_item_or_with_resume_once_it_is_open() {
    let script = [Wait(5), Open, Wait(20), Item, Item];
    let source = Source::new(&[&script]);
    let (stream, took) = timed(retried(&source)).await;
    assert_eq!((took, source.produced()), (ms(25), 1));
    assert_eq!(all(stream.unwrap()).await, [1, 2]);

    let source = Source::new(&[&script]);
    let (stream, took) = timed(resumed(&source, 0)).await;
    assert_eq!((took, source.produced()), (ms(5), 0));
    assert_eq!(all(stream.unwrap()).await, [1, 2]);
}

#[tokio::test(start_paused = true)]
async fn a_failure_before_the_function_returns_is_its_error() {
    let source = Source::new(&[&[Open, CUT]]);
    let failure = retried(&source).await.err().unwrap();
    assert_eq!(
        (failure.reason(), failure.attempt_count()),
        (StopReason::AttemptsExhausted, 3)
    );
    let (items, failure) = read(resumed(&source, 0).await.unwrap()).await;
    assert_eq!((items.len(), failure.unwrap().attempt_count()), (0, 3));
    let source = Source::new(&[&[Fail(Verdict::PERMANENT)]]);
    assert_eq!(
        resumed(&source, 0).await.err().unwrap().reason(),
        StopReason::Permanent
    );
}

#[tokio::test(start_paused = true)]
async fn an_empty_stream_is_a_success() {
    let (source, (policy, events)) = (Source::new(&[&[Open]]), Timeline::of(exact()));
    assert_eq!(all(retried(&source).await.unwrap()).await, [0_u32; 0]);
    assert_eq!(all(resumed(&source, 0).await.unwrap()).await, [0_u32; 0]);
    assert_eq!(all(source.retried(&policy)).await, [0_u32; 0]);
    assert_eq!(
        events.take(),
        ["0 attempt 1 ok", "0 finished succeeded after 1"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_checkpoint_starts_the_count_and_the_backoff_afresh() {
    let source = Source::new(&[
        &[CUT],
        &[CUT],
        &[Open, Item, CUT],
        &[Open, Item, Item, CUT],
        &[CUT],
        &[Open, Item],
    ]);
    assert_eq!(
        all(resumed(&source, 10).await.unwrap()).await,
        [11, 12, 13, 14]
    );
    assert_eq!(
        source.openings(),
        [
            (0, 10),
            (100, 10),
            (300, 10),
            (400, 11),
            (500, 13),
            (700, 13)
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn an_item_without_a_checkpoint_keeps_the_last_and_is_no_progress() {
    let (source, policy) = (
        Source::new(&[&[Open, Item, Item, Item, CUT], &[Open, Item, CUT]]),
        exact().build(),
    );
    let even = |n: &u32| Some(*n).filter(|n| n % 2 == 0);
    let (items, failure) = read(policy.stream_from(0, |after| source.open(after), even)).await;
    assert_eq!(items, [1, 2, 3, 3, 3]);
    assert_eq!(source.openings(), [(0, 0), (100, 2), (300, 2)]);
    assert_eq!(failure.unwrap().reason(), StopReason::AttemptsExhausted);
}

#[tokio::test(start_paused = true)]
async fn a_permanent_error_ends_a_stream_that_could_go_on() {
    let source = Source::new(&[&[Open, Item, Fail(Verdict::PERMANENT), Item]]);
    let (items, failure) = read(resumed(&source, 0).await.unwrap()).await;
    assert_eq!(
        (items, failure.unwrap().reason()),
        (vec![1], StopReason::Permanent)
    );
    assert_eq!(
        (source.openings().len(), source.produced(), source.is_open()),
        (1, 1, false)
    );
}

#[tokio::test(start_paused = true)]
async fn a_pushback_in_the_middle_is_served() {
    let throttled = Fail(Verdict::throttled().after(ms(2500)));
    let source = Source::new(&[&[Open, Item, throttled], &[Open, Item]]);
    assert_eq!(all(resumed(&source, 0).await.unwrap()).await, [1, 2]);
    assert_eq!(source.openings(), [(0, 0), (2500, 1)]);
}

#[tokio::test(start_paused = true)]
async fn an_item_shows_that_the_work_was_carried_out() {
    let unsent = Fail(Verdict::TRANSIENT.not_carried_out());
    let source = Source::new(&[&[unsent], &[Open, Item, unsent]]);
    let (items, failure) = read(source.resumed(&exact().repeatable_if_unsent().build())).await;
    let failure = failure.unwrap();
    assert_eq!((items, source.openings().len()), (vec![1], 2));
    assert_eq!(
        (failure.safeguard(), failure.may_have_run()),
        (Some(Safeguard::NotRepeatable), true)
    );
}

#[tokio::test(start_paused = true)]
async fn nothing_is_opened_or_read_before_it_is_asked_for() {
    let (source, policy) = (
        Source::new(&[&[Open, Item, Item, Fail(Verdict::PERMANENT)]]),
        exact().build(),
    );
    let mut stream = policy.stream(|| source.open(0));
    assert_eq!(source.openings(), []);
    for count in 1..=2 {
        assert_eq!(stream.try_next().await.unwrap(), Some(count));
        assert_eq!((source.produced(), stream.is_terminated()), (count, false));
    }
    assert!(stream.try_next().await.is_err());
    assert!(stream.is_terminated());
}

#[tokio::test(start_paused = true)]
async fn giving_up_on_next_loses_nothing() {
    let source = Source::new(&[&[Wait(7), Open, Wait(3), Item, Wait(9), Item, Wait(2), CUT]]);
    let policy = exact().build();
    let (mut stream, mut items) = (source.resumed(&policy), Vec::new());
    while items.len() < 6 {
        items.extend(stream.next().now_or_never().flatten().map(Result::unwrap));
        tokio::time::sleep(ms(1)).await;
    }
    assert_eq!(items, [1, 2, 3, 4, 5, 6]);
}

#[tokio::test(start_paused = true)]
async fn the_events_cover_the_whole_stream() {
    let (policy, events) = Timeline::of(exact());
    let source = Source::new(&[
        &[Open, Item, Wait(50), CUT],
        &[Open, Item, Wait(50)],
        &[Open, Item, Hang],
    ]);
    all(source.resumed(&policy)).await;
    let expected = [
        "0 attempt 1 transient",
        "0 retrying in 100ms",
        "150 attempt 2 ok",
        "150 finished succeeded after 2",
    ];
    assert_eq!(events.take(), expected);
    source.resumed(&policy).next().await;
    assert_eq!(events.take(), ["0 dropped after 1"]);
}
