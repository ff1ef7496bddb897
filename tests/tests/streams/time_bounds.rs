//! What bounds a stream before and after it is open.

use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use nresilience::{
    BreakerState, Deadline, ErrorKind, Failure, Limiter, StopReason, Verdict, resilient,
};
use nresilience_tests::{Said, exact, ms, opens_after, secs, timed};
use tokio::time::sleep;

use crate::source::{CUT, Hang, Item, Open, Source, Wait, all, read, read_slowly};

const HOUR: u64 = 3_600_000;

fn kind(failure: Option<Failure<Said>>) -> ErrorKind {
    failure.unwrap().library_error().unwrap().kind()
}

#[tokio::test(start_paused = true)]
async fn the_attempt_timeout_bounds_only_the_opening() {
    for policy in [exact().build(), exact().attempt_timeout(secs(10)).build()] {
        let slow = [Open, Wait(HOUR), Item, Wait(HOUR), Item];
        let source = Source::new(&[&[Hang], &slow]);
        assert_eq!(read_slowly(source.retried(&policy), HOUR).await.0, [1, 2]);
        assert_eq!(source.openings(), [(0, 0), (10_100, 0)]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_reopening_has_the_presets_bounds_afresh() {
    let source = Source::new(&[&[Open, Item, Wait(HOUR), CUT], &[Hang], &[Open, Item]]);
    assert_eq!(all(source.resumed(&exact().build())).await, [1, 2]);
    assert_eq!(
        source.openings(),
        [(0, 0), (HOUR + 100, 1), (HOUR + 10_300, 1)]
    );

    let source = Source::new(&[&[Open, Wait(HOUR), CUT], &[Open, Item]]);
    assert_eq!(all(source.retried(&exact().build())).await, [1]);
}

#[tokio::test(start_paused = true)]
async fn a_stall_is_a_transient_failure() {
    let policy = exact().idle_timeout(secs(5)).name("feed").build();
    let source = Source::new(&[
        &[Open, Hang],
        &[Open, Wait(4999), Item, Hang],
        &[Open, Item],
    ]);
    assert_eq!(all(source.resumed(&policy)).await, [1, 2]);
    assert_eq!(source.openings(), [(0, 0), (5100, 0), (15_199, 1)]);

    let source = Source::new(&[&[Open, Item, Hang]]);
    let ((items, failure), took) = timed(read(source.retried(&policy))).await;
    assert_eq!((items, took), (vec![1], secs(5)));
    let text = failure
        .as_ref()
        .unwrap()
        .library_error()
        .unwrap()
        .to_string();
    assert_eq!(
        text,
        "feed: the stream gave no item for 5s (set by `idle_timeout`)"
    );
    assert_eq!(kind(failure), ErrorKind::AttemptTimeout);
}

#[tokio::test(start_paused = true)]
async fn the_attribute_keeps_its_bounds_after_the_function_has_returned() {
    #[resilient(stream, idle_timeout = "2s", deadline = "5s")]
    async fn bounded(
        source: &Source,
    ) -> Result<impl Stream<Item = Result<u32, Failure<Said>>> + use<>, Failure<Said>> {
        Ok(source.open(0).await?.err_into())
    }

    let steady = [
        Open,
        Item,
        Wait(1900),
        Item,
        Wait(1900),
        Item,
        Wait(1900),
        Item,
    ];
    for (script, count, end, expected) in [
        (&[Open, Item, Hang][..], 1, 2, ErrorKind::AttemptTimeout),
        (&steady, 3, 5, ErrorKind::DeadlineExceeded),
    ] {
        let stream = bounded(&Source::new(&[script])).await.unwrap();
        let ((items, failure), took) = timed(read(stream)).await;
        assert_eq!(
            (items.len(), took, kind(failure)),
            (count, secs(end), expected)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_consumers_time_counts_only_against_a_written_deadline() {
    let source = Source::new(&[&[
        Open,
        Item,
        Wait(500),
        Item,
        Wait(500),
        Item,
        Wait(500),
        Item,
    ]]);
    let patient = exact().idle_timeout(secs(1)).build();
    let (items, failure) = read_slowly(source.resumed(&patient), HOUR).await;
    assert_eq!(
        (items.len(), failure.is_none(), source.openings().len()),
        (4, true, 1)
    );

    let source = Source::new(&[&[Open, Item, Item, Item, Item]]);
    let hurried = exact().deadline(secs(5)).build();
    let ((items, failure), took) = timed(read_slowly(source.resumed(&hurried), 2000)).await;
    assert_eq!(
        (items, took, source.produced()),
        (vec![1, 2, 3], secs(6), 3)
    );
    assert_eq!(failure.unwrap().reason(), StopReason::DeadlineExceeded);
}

#[tokio::test(start_paused = true)]
async fn a_written_deadline_ends_a_stream_that_is_always_resumed() {
    let (source, policy) = (
        Source::new(&[&[Open, Item, CUT]]),
        exact().deadline(ms(950)).build(),
    );
    let (items, failure) = read(source.resumed(&policy)).await;
    assert_eq!(
        (items.len(), failure.unwrap().reason()),
        (10, StopReason::DeadlineExceeded)
    );
}

/// On the real clock, since the paused one stands still for a task that never waits.
#[tokio::test]
async fn a_written_deadline_ends_a_stream_that_is_always_ready() {
    let policy = exact().deadline(ms(20)).build();
    let endless = policy.stream(|| async { Ok::<_, Said>(stream::repeat(Ok(()))) });
    assert_eq!(kind(read(endless).await.1), ErrorKind::DeadlineExceeded);
}

#[tokio::test(start_paused = true)]
async fn an_item_that_came_in_time_is_given_however_late_it_is_asked_for_again() {
    let (source, policy) = (
        Source::new(&[&[Open, Wait(900), Item]]),
        exact().idle_timeout(secs(1)).build(),
    );
    let mut stream = source.retried(&policy);
    assert!(tokio::time::timeout(ms(10), stream.next()).await.is_err());
    sleep(secs(60)).await;
    assert_eq!((all(stream).await, source.openings().len()), (vec![1], 1));
}

#[tokio::test(start_paused = true)]
async fn a_stream_keeps_the_deadline_of_the_scope_that_it_began_in_and_no_other() {
    let policy = exact().ambient_deadline(true).build();
    let source = Source::new(&[&[Open, Item, Wait(2000), Item, Wait(HOUR), Item]]);
    let mut stream = source.resumed(&policy);
    Deadline::after(secs(60)).scope(stream.next()).await;
    let ((items, failure), took) = timed(Deadline::after(secs(1)).scope(read(stream))).await;
    assert_eq!(
        (items, took, kind(failure)),
        (vec![2], secs(60), ErrorKind::DeadlineExceeded)
    );
}

#[tokio::test(start_paused = true)]
async fn progress_in_an_open_stream_does_not_bring_back_the_attempt_timeout() {
    let policy = exact().attempt_timeout(secs(1)).build();
    let source = Source::new(&[&[Open, Item, Wait(HOUR), Item]]);
    let open = || async {
        Ok(source
            .open(0)
            .await?
            .inspect(|_| nresilience::Attempt::progress()))
    };
    assert_eq!(all(policy.stream(open)).await, [1, 2]);
}

#[tokio::test(start_paused = true)]
async fn an_idle_timeout_that_is_spent_in_a_queue_does_not_count_against_the_breaker() {
    let builder = exact().attempts(1).breaker(opens_after(1));
    let (policy, nested) = (builder.idle_timeout(secs(1)).build(), exact().build());
    let pages = Limiter::per_window(1, secs(5)).queue(10);
    let page = || nested.run(|| async { Ok::<_, Said>(()) }).limit(&pages);
    page().await.unwrap();

    let fetch = || async { page().await.map_err(|_| Said(0, Verdict::PERMANENT)) };
    let listing = policy.stream(|| async { Ok(stream::once(fetch())) });
    assert_eq!(
        kind(listing.try_collect::<()>().await.err()),
        ErrorKind::AttemptTimeout
    );
    assert_eq!(policy.status().breaker(), Some(BreakerState::Closed));
}

/// As a consumer with other work does: whenever the stream has nothing, it is away for a minute.
async fn read_between_jobs<T, E>(stream: impl Stream<Item = Result<T, E>>) -> (Vec<T>, Option<E>) {
    let (mut stream, mut items) = (std::pin::pin!(stream), Vec::new());
    loop {
        match tokio::time::timeout(ms(1), stream.next()).await {
            Ok(Some(Ok(item))) => items.push(item),
            Ok(end) => return (items, end.and_then(Result::err)),
            Err(_) => sleep(secs(60)).await,
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_consumer_that_leaves_in_the_middle_of_a_wait_uses_only_a_written_deadline() {
    let steps = [Wait(10), Wait(10), Open, Wait(10), Wait(10), Item];
    let cut = [&steps[..], &[CUT]].concat();
    let written = exact().attempt_timeout(secs(1)).idle_timeout(secs(1));
    for policy in [exact().build(), written.build()] {
        let source = Source::new(&[&cut, &steps]);
        let (items, failure) = read_between_jobs(source.resumed(&policy)).await;
        assert!(failure.is_none(), "{failure:?}");
        assert_eq!((items, source.openings().len()), (vec![1, 2], 2));
    }

    let (source, policy) = (Source::new(&[&steps]), exact().deadline(secs(30)).build());
    let (_, failure) = read_between_jobs(source.resumed(&policy)).await;
    assert_eq!(kind(failure), ErrorKind::DeadlineExceeded);
}

#[tokio::test(start_paused = true)]
async fn a_consumer_that_leaves_does_not_time_out_the_calls_in_the_body() {
    let (outer, inner) = (exact().build(), exact().build());
    let source = Source::new(&[&[Wait(10), Wait(10), Wait(10), Open, Item]]);
    let stream =
        outer.stream(|| async { Ok(inner.run(|| source.open(0)).await?.map_err(Failure::from)) });
    let (items, failure): (_, Option<Failure<Failure<Said>>>) = read_between_jobs(stream).await;
    assert!(failure.is_none(), "{failure:?}");
    assert_eq!((items, source.openings().len()), (vec![1], 1));
}

#[tokio::test(start_paused = true)]
async fn a_hang_is_still_cut_for_a_consumer_that_leaves() {
    let policy = exact().idle_timeout(secs(5)).build();
    let source = Source::new(&[&[Hang], &[Open, Item, Hang], &[Open, Item]]);
    let (items, _) = read_between_jobs(source.resumed(&policy)).await;
    assert_eq!(items, [1, 2]);
}

#[tokio::test(start_paused = true)]
async fn a_waiting_stream_that_opens_and_never_advances_ends_at_its_deadline() {
    let policy = exact().on_rejection(nresilience::OnRejection::Wait).build();
    let open = || async { Ok(stream::iter([Err::<(), _>(Said(0, Verdict::refused()))])) };
    let (last, took) = timed(policy.stream(open).next()).await;
    let reason = last.unwrap().unwrap_err().reason();
    assert_eq!((reason, took), (StopReason::DeadlineExceeded, secs(29)));
}
