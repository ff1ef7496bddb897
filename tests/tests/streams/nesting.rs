//! Streams in calls, calls in streams, and streams that leave the call that opened them.

use std::sync::Mutex;

use futures_util::{Stream, StreamExt, TryStreamExt};
use nresilience::{Attempt, Criticality, Deadline, Failure, Policy, Safeguard, Verdict, resilient};
use nresilience_tests::{Dependency, Said, exact, hang, ms, opens_after, secs};
use tokio::time::{sleep, timeout};

use crate::source::{CUT, Hang, Item, Open, Source, Wait, all, read};

const FAILED: Said = Said(0, Verdict::TRANSIENT);

fn own(failure: Failure<Said>) -> Said {
    failure.into_error().unwrap()
}

#[tokio::test(start_paused = true)]
async fn an_unrepeatable_stream_protects_itself_from_the_call_that_opened_it() {
    let (outer, once) = (exact().build(), exact().repeatable(false).build());
    for keeps_it_open in [false, true] {
        let (source, kept) = (Source::new(&[&[Open, Item, Hang]]), Mutex::new(Vec::new()));
        let call = outer.run(|| async {
            let mut stream = source.retried(&once);
            stream.next().await;
            kept.lock().unwrap().extend(keeps_it_open.then_some(stream));
            Err::<(), _>(FAILED)
        });
        assert_eq!(
            call.await.unwrap_err().safeguard(),
            Some(Safeguard::NestedWork)
        );
        assert_eq!(source.openings().len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn the_used_up_retries_of_a_stream_are_not_multiplied() {
    let (outer, inner) = (exact().build(), exact().build());
    let source = Source::new(&[&[Open, Item, CUT], &[CUT]]);
    let call = outer.run(|| source.resumed(&inner).try_collect::<Vec<_>>());
    assert_eq!(
        call.await.unwrap_err().safeguard(),
        Some(Safeguard::NestedRetries)
    );
    assert_eq!(source.openings().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_has_recovered_costs_the_call_around_it_no_retry() {
    let (outer, inner) = (exact().build(), exact().build());
    for resumes in [false, true] {
        let source = Source::new(&[&[CUT], &[Open, Item, Hang]]);
        let call = outer.run(|| async {
            let mut stream = if resumes {
                source.resumed(&inner)
            } else {
                source.retried(&inner)
            };
            stream.next().await;
            Err::<(), _>(FAILED)
        });
        let failure = call.await.unwrap_err();
        assert_eq!((failure.safeguard(), failure.attempt_count()), (None, 3));
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_outlives_the_bounds_of_the_attempt_that_returned_it() {
    let (outer, inner) = (
        exact().deadline(secs(1)).build(),
        exact().ambient_deadline(true).build(),
    );
    let source = Source::new(&[&[Open, Item, Wait(60_000), CUT], &[Wait(5000), Open, Item]]);
    let open = outer.run(|| async {
        let mut stream = source.resumed(&inner);
        stream.try_next().await.map(|_| stream)
    });
    assert_eq!(all(open.await.unwrap()).await, [2]);
}

#[tokio::test(start_paused = true)]
async fn a_stream_tells_nothing_to_a_call_that_only_reads_it() {
    let (reader, inner, once) = (
        exact().build(),
        exact().build(),
        exact().repeatable(false).build(),
    );
    let ends = Source::new(&[&[Open, Item]]);
    let fails = Source::new(&[&[Open, Item, CUT], &[CUT]]);
    for mut stream in [ends.retried(&once), fails.resumed(&inner)] {
        stream.next().await;
        let stream = tokio::sync::Mutex::new(stream);
        let call = reader.run(|| async {
            stream.lock().await.next().await;
            Err::<(), _>(FAILED)
        });
        let failure = call.await.unwrap_err();
        assert_eq!((failure.safeguard(), failure.attempt_count()), (None, 3));
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_does_not_end_the_claim_of_a_strangers_write() {
    let (reader, once) = (exact().build(), exact().repeatable(false).build());
    let (source, write) = (Source::new(&[&[Open]]), Dependency::always(hang()));
    let slots = nresilience::Limiter::concurrency(1).queue(1);
    let _taken = slots.acquire().await.unwrap();
    let mut queued = once.stream(|| source.open(0)).limit(&slots);
    assert!(timeout(ms(1), queued.next()).await.is_err());
    let (queued, kept) = (Mutex::new(Some(queued)), Mutex::new(Vec::new()));
    let call = reader.run(|| async {
        let mut writing = Box::pin(write.call(&once));
        assert!(timeout(ms(1), &mut writing).await.is_err());
        kept.lock().unwrap().push(writing);
        queued.lock().unwrap().take();
        Err::<(), _>(FAILED)
    });
    assert_eq!(
        call.await.unwrap_err().safeguard(),
        Some(Safeguard::NestedWork)
    );
    assert_eq!(write.requests(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_consumers_calls_between_items_are_not_nested_in_the_stream() {
    let (policy, once) = (exact().build(), exact().repeatable(false).build());
    let source = Source::new(&[&[Open, Item, CUT], &[Open, Item, CUT], &[Open, Item]]);
    let (write, down) = (
        Dependency::always(Verdict::OK),
        Dependency::always(Verdict::TRANSIENT),
    );
    let mut stream = source.resumed(&policy);
    while stream.try_next().await.unwrap().is_some() {
        assert!(Attempt::current().is_none() && Deadline::current().is_none());
        write.call(&once).await.unwrap();
        down.call(&policy).await.unwrap_err();
    }
    assert_eq!((write.requests(), down.requests()), (3, 9));
}

#[tokio::test(start_paused = true)]
async fn a_checkpoint_does_not_let_a_write_in_the_opening_run_again() {
    let (policy, once) = (exact().build(), exact().repeatable(false).build());
    let (source, write) = (
        Source::new(&[&[Open, Item, CUT]]),
        Dependency::always(Verdict::OK),
    );
    let open = async |after| {
        write.call(&once).await.map_err(own)?;
        source.open(after).await
    };
    let (items, failure) = read(policy.stream_from(0, open, |n| Some(*n))).await;
    assert_eq!((items, write.requests()), (vec![1], 1));
    assert_eq!(failure.unwrap().safeguard(), Some(Safeguard::NestedWork));
}

#[tokio::test(start_paused = true)]
async fn a_stream_of_a_stream_adds_no_retries() {
    let (outer, inner) = (exact().build(), exact().build());
    let source = Source::new(&[&[Open, Item, CUT], &[Open, Wait(60_000), Item, CUT], &[CUT]]);
    let (items, failure) = read(outer.stream(|| async { Ok(source.resumed(&inner)) })).await;
    assert_eq!((items, source.openings().len()), (vec![1, 2], 4));
    assert_eq!(failure.unwrap().attempt_count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_stream_keeps_the_criticality_that_it_began_with() {
    let (source, policy, seen) = (
        Source::new(&[&[Open, Item, CUT]]),
        exact().build(),
        Mutex::new(Vec::new()),
    );
    let open = |after| {
        seen.lock().unwrap().push(Criticality::current());
        source.open(after)
    };
    let mut stream = policy.stream_from(0, open, |n| Some(*n));
    Criticality::Sheddable.scope(stream.next()).await;
    stream.next().await;
    assert_eq!(*seen.lock().unwrap(), [Criticality::Sheddable; 2]);
    assert_eq!(Criticality::current(), Criticality::Critical);
}

#[tokio::test(start_paused = true)]
async fn an_opening_that_an_enclosing_timeout_cuts_counts_against_its_breaker() {
    let outer = exact().attempts(1).deadline(secs(1)).build();
    let (inner, source) = (
        exact().breaker(opens_after(1)).build(),
        Source::new(&[&[Hang]]),
    );
    assert!(
        outer
            .run(|| async { source.retried(&inner).try_next().await })
            .await
            .is_err()
    );
    sleep(ms(1)).await;
    assert_eq!(
        inner.status().breaker(),
        Some(nresilience::BreakerState::Open)
    );
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_a_stream_leaves_the_context_as_it_was() {
    use futures_util::FutureExt;

    let (outer, inner, source) = (
        exact().build(),
        exact().build(),
        Source::new(&[&[Open, Item]]),
    );
    let call = outer.run(|| async {
        let mut stream = inner.stream_from(
            0,
            |after| source.open(after),
            |_| -> Option<u32> { panic!("no checkpoint") },
        );
        assert!(
            std::panic::AssertUnwindSafe(stream.next())
                .catch_unwind()
                .await
                .is_err()
        );
        Ok::<_, Said>(Attempt::current().map(|attempt| attempt.number()))
    });
    assert_eq!((call.await.unwrap(), source.is_open()), (Some(1), false));
    assert!(Attempt::current().is_none());
}

#[tokio::test(start_paused = true)]
async fn the_opening_of_a_stream_fails_over() {
    static PROVIDERS: Policy = Policy::http().build();

    #[resilient(policy = "http", stream)]
    async fn tokens(
        providers: &[Source; 2],
    ) -> Result<impl Stream<Item = Result<u32, Failure<Said>>> + use<>, Failure<Said>> {
        let open = PROVIDERS.failover([0, 1], |at| providers[at].open(0));
        Ok(open.await?.err_into())
    }

    let task = tokio::spawn(async {
        let providers = [
            Source::new(&[&[CUT]]),
            Source::new(&[&[Open, Item, Wait(60_000), Item]]),
        ];
        (
            tokens(&providers).await.unwrap(),
            providers.map(|it| it.openings().len()),
        )
    });
    let (stream, openings) = task.await.unwrap();
    assert_eq!((all(stream).await, openings), (vec![1, 2], [1, 1]));
}

#[tokio::test(start_paused = true)]
async fn a_failover_around_a_stream_covers_it_until_its_first_item() {
    #[resilient(stream, attempts = 1)]
    async fn tokens(
        provider: &Source,
    ) -> Result<impl Stream<Item = Result<u32, Failure<Said>>>, Failure<Said>> {
        Ok(provider.open(0).await?.err_into())
    }

    let policy = Policy::http().build();
    let providers = [
        Source::new(&[&[Open, CUT]]),
        Source::new(&[&[Open, Item, Wait(60_000), Item]]),
    ];
    let stream = policy
        .failover([0, 1], |at| tokens(&providers[at]))
        .await
        .unwrap();
    assert_eq!(all(stream).await, [1, 2]);
}
