//! Streams under the breaker, the budget, hedging and limiters.

use futures_util::{Stream, StreamExt, TryStreamExt};
use nresilience::Verdict;
use nresilience::{
    Breaker, BreakerState, Budget, Ceiling, Failure, Hedge, Limiter, Policy, resilient,
};
use nresilience_tests::{Dependency, Said, Timeline, after, exact, ms, opens_after, secs};
use tokio::time::{sleep, timeout};

use crate::source::{CUT, Fail, Hang, Item, Open, Source, Wait, all, read, read_slowly};

type Failed = Failure<Said>;

#[resilient(policy = policy, resume(after = |n| Some(*n)))]
async fn resumed(
    policy: &Policy,
    source: &Source,
    after: u32,
) -> Result<impl Stream<Item = Result<u32, Failed>>, Failed> {
    Ok(source.open(after).await?.err_into())
}

fn breaker(policy: &Policy) -> BreakerState {
    policy.status().breaker().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_cut_counts_against_the_breaker_only_before_the_first_item() {
    let policy = exact().attempts(1).breaker(opens_after(2)).build();
    let (late, early) = (
        Source::new(&[&[Open, Item, CUT]]),
        Source::new(&[&[Open, CUT]]),
    );
    for source in [&late, &late, &early, &late, &early] {
        assert!(read(source.retried(&policy)).await.1.is_some());
        assert_eq!(breaker(&policy), BreakerState::Closed);
    }
    read(early.retried(&policy)).await;
    assert_eq!(breaker(&policy), BreakerState::Open);
}

#[tokio::test(start_paused = true)]
async fn a_probe_succeeds_with_its_first_item() {
    let policy = exact().attempts(1).breaker(opens_after(1)).build();
    let source = Source::new(&[&[CUT], &[Open, Item, Hang]]);
    read(source.retried(&policy)).await;
    sleep(secs(2)).await;
    let mut probe = source.retried(&policy);
    assert_eq!(probe.try_next().await.unwrap(), Some(1));
    assert_eq!(breaker(&policy), BreakerState::Closed);
}

#[tokio::test(start_paused = true)]
async fn a_probe_that_is_never_read_does_not_keep_the_breaker_open() {
    for settings in [opens_after(1), opens_after(1).break_for(secs(5))] {
        let policy = exact().attempts(1).breaker(settings).build();
        let source = Source::new(&[&[CUT], &[Open, Hang]]);
        read(source.retried(&policy)).await;
        sleep(secs(5)).await;
        let _unread = resumed(&policy, &source, 0).await.unwrap();
        sleep(secs(10)).await;
        assert!(Dependency::always(Verdict::OK).call(&policy).await.is_ok());
        assert_eq!(breaker(&policy), BreakerState::Closed);
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_consumer_does_not_count_against_the_breaker() {
    let source = Source::new(&[&[Open, Item, Item]]);
    let slow_calls = Breaker::new()
        .slow_call(secs(1))
        .slow_ratio(0.5)
        .min_calls(1);
    for policy in [
        exact().breaker(slow_calls),
        exact().breaker(opens_after(1)).deadline(secs(3)),
    ] {
        let policy = policy.build();
        let stream = resumed(&policy, &source, 0).await.unwrap();
        sleep(secs(4)).await;
        read_slowly(stream, 4000).await;
        assert_eq!(breaker(&policy), BreakerState::Closed);
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_funds_the_budget_once_whether_or_not_it_is_read_to_its_end() {
    let budget = Budget::new().fraction(0.5).min_per_second(0.0).burst(10);
    let policy = exact().no_backoff().budget(budget).build();
    Dependency::always(Verdict::TRANSIENT)
        .calls(&policy, 2)
        .await;
    let tokens = || policy.status().budget_tokens().unwrap();
    assert_eq!(tokens(), 6.0);
    Source::new(&[&[Open, Item, Item]])
        .retried(&policy)
        .next()
        .await;
    assert_eq!(tokens(), 6.5);
    all(Source::new(&[&[Open, Item, CUT], &[Open, Item]]).resumed(&policy)).await;
    assert_eq!(tokens(), 7.0);
    all(Source::new(&[&[Open]]).retried(&policy)).await;
    assert_eq!(tokens(), 7.5);
}

#[tokio::test(start_paused = true)]
async fn a_stream_is_neither_hedged_nor_cut_nor_measured_by_a_policy_that_would() {
    let (policy, events) = Timeline::of(exact().hedge(Hedge::new()).ceiling(Ceiling::new()));
    Dependency::always(after(10, Verdict::OK))
        .calls(&policy, 200)
        .await;
    let usual = policy.status().hedge_delay().unwrap();
    let source = Source::new(&[&[Wait(200), Open, Wait(100), Item, Wait(2000), Item]]);
    let streams = (0..200).map(|_| all(source.resumed(&policy)));
    futures_util::future::join_all(streams).await;
    assert_eq!(
        (source.openings().len(), events.take_only("hedge").len()),
        (200, 0)
    );
    assert_eq!(policy.status().hedge_delay(), Some(usual));
}

#[tokio::test(start_paused = true)]
async fn permits_are_held_while_the_stream_is_open_and_not_while_it_waits_to_reopen() {
    let (policy, slots) = (exact().build(), Limiter::concurrency(1));
    let source = Source::new(&[&[Open, Item, CUT], &[Open, Item]]);
    let mut stream =
        (policy.stream_from(0, |after| source.open(after), |n| Some(*n))).limit(&slots);
    assert_eq!(
        (stream.try_next().await.unwrap(), slots.in_use()),
        (Some(1), 1)
    );
    assert!(timeout(ms(50), stream.next()).await.is_err());
    assert_eq!((slots.in_use(), source.is_open()), (0, false));
    assert_eq!(
        (stream.try_next().await.unwrap(), slots.in_use()),
        (Some(2), 1)
    );
    assert_eq!(
        (stream.try_next().await.unwrap(), slots.in_use()),
        (None, 0)
    );
}

#[tokio::test(start_paused = true)]
async fn an_adaptive_limit_follows_the_time_to_the_first_item_and_not_the_consumer() {
    async fn limit_after(later: (u64, u64)) -> u32 {
        let (policy, slots) = (exact().build(), Limiter::adaptive().queue(1000));
        for (latency, pause) in [[(10, 1); 5], [later; 5]].concat() {
            let source = Source::new(&[&[Open, Wait(latency), Item]]);
            let stream = || read_slowly(policy.stream(|| source.open(0)).limit(&slots), pause);
            futures_util::future::join_all((0..slots.limit()).map(|_| stream())).await;
        }
        slots.limit()
    }

    let (usual, slow_consumer) = (limit_after((10, 1)).await, limit_after((10, 5000)).await);
    let slow_server = limit_after((5000, 1)).await;
    assert!(
        slow_server < usual && usual <= slow_consumer,
        "{slow_server} {usual} {slow_consumer}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_stream_settles_its_weight_and_gets_none_back_once_it_has_given_an_item() {
    static TOKENS: Limiter = Limiter::per_window(90_000, secs(60));

    async fn open(source: &Source) -> Result<impl Stream<Item = Result<u32, Said>> + use<>, Said> {
        let at_the_second = |n: &u32| {
            if *n == 2 {
                TOKENS.settle(800)
            }
        };
        Ok(source.open(0).await?.inspect_ok(at_the_second))
    }

    #[resilient(stream, limit = TOKENS.weight(4600))]
    async fn retried(source: &Source) -> Result<impl Stream<Item = Result<u32, Failed>>, Failed> {
        Ok(open(source).await?.err_into())
    }

    #[resilient(resume(_after = |_| None::<u8>), attempts = 1, limit = TOKENS.weight(4600))]
    async fn kept(
        source: &Source,
        _after: u8,
    ) -> Result<impl Stream<Item = Result<u32, Failed>>, Failed> {
        Ok(open(source).await?.err_into())
    }

    let (policy, unsent) = (exact().build(), Fail(Verdict::TRANSIENT.not_carried_out()));
    for (script, cost) in [([Open, Item, Item], 800), ([Open, Item, unsent], 4600)] {
        let source = Source::new(&[&script]);
        read(retried(&source).await.unwrap()).await;
        assert_eq!(TOKENS.in_use(), cost);
        read(kept(&source, 0).await.unwrap()).await;
        assert_eq!(TOKENS.in_use(), 2 * cost);
        read(policy.stream(|| open(&source)).limit(TOKENS.weight(4600))).await;
        assert_eq!(TOKENS.in_use(), 3 * cost);
        let around = policy.run(|| async {
            let mut stream = policy.stream(|| open(&source));
            stream.try_next().await.map(|_| stream)
        });
        read(around.limit(TOKENS.weight(4600)).await.unwrap()).await;
        assert_eq!(TOKENS.in_use(), 4 * cost);
        sleep(secs(120)).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_drop_at_any_time_closes_the_stream_and_gives_back_its_permit() {
    static SLOTS: Limiter = Limiter::concurrency(1);

    #[resilient(stream, limit = SLOTS, budget = false, backoff(jitter = "none", transient_base = "4ms"))]
    async fn limited(source: &Source) -> Result<impl Stream<Item = Result<u32, Failed>>, Failed> {
        Ok(source.open(0).await?.err_into())
    }

    let policy = exact().no_budget().build();
    for millis in 0..150 {
        let steps = [Wait(3), Open, Wait(3), Item, Wait(3), Item, CUT];
        let source = Source::new(&[&[Wait(3), Open, Wait(3), CUT], &steps]);
        let by_attribute = async { read_slowly(limited(&source).await.unwrap(), 3).await };
        _ = timeout(ms(millis), by_attribute).await;
        assert_eq!((SLOTS.in_use(), source.is_open()), (0, false), "{millis}");
        let built = (policy.stream_from(0, |after| source.open(after), |n| Some(*n))).limit(&SLOTS);
        assert!(timeout(ms(millis), read_slowly(built, 3)).await.is_err());
        assert_eq!((SLOTS.in_use(), source.is_open()), (0, false), "{millis}");
    }
}

#[cfg(feature = "testing")]
#[tokio::test(start_paused = true)]
async fn a_drain_lets_an_open_stream_run_and_reopens_none() {
    let _sandbox = nresilience::testing::Sandbox::start();
    let (source, policy) = (
        Source::new(&[&[Open, Item, Wait(500), Item, CUT]]),
        exact().build(),
    );
    let mut stream = source.resumed(&policy);
    stream.next().await;
    nresilience::drain(secs(20));
    let (items, failure) = read(stream).await;
    assert_eq!(
        (items, failure.unwrap().reason()),
        (vec![2], nresilience::StopReason::Draining)
    );

    let source = Source::new(&[&[Open, Item, Hang]]);
    let ((items, failure), took) = nresilience_tests::timed(read(source.resumed(&policy))).await;
    assert_eq!(
        (items, failure.is_some(), took),
        (vec![1], true, ms(19_500))
    );
}
