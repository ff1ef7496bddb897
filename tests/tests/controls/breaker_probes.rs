//! The probes of a breaker: how many run, what belongs to one, and what they must show.

use std::panic::AssertUnwindSafe;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Barrier};
use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use futures_util::{FutureExt, StreamExt, stream};
use nresilience::BreakerState::{Closed, HalfOpen, Open};
use nresilience::Verdict;
use nresilience_tests::{Dependency, Said, Timeline, after, hang, ms, opens_after, secs};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::breaker::{arrivals_in_a_second, open_and_wait_out, paused_runtime, single, state};

#[tokio::test(start_paused = true)]
async fn the_probe_slot_comes_back_however_the_probe_ends() {
    // Under a written break, a slot that had leaked would be held for a minute.
    let policy = single(opens_after(1).break_for(secs(9)).probe_successes(2)).build();
    open_and_wait_out(&policy).await;
    let reaches = async |dependency: Dependency| {
        drop(timeout(secs(1), dependency.call(&policy)).await);
        assert_eq!((dependency.requests(), state(&policy)), (1, HalfOpen));
    };
    for step in [
        Verdict::refused().into(),
        Verdict::throttled().into(),
        hang(),
    ] {
        reaches(Dependency::always(step)).await;
    }
    let panics =
        policy.run(|| async { std::panic::resume_unwind(Box::new(())) as Result<(), Said> });
    AssertUnwindSafe(panics).catch_unwind().await.unwrap_err();
    reaches(Dependency::always(Verdict::throttled())).await;

    let unused = Dependency::always(Verdict::OK);
    policy
        .run(|| unused.request())
        .admit(Verdict::refused)
        .await
        .unwrap_err();
    policy
        .run(|| unused.request())
        .before_attempt(|| Err(Said(0, Verdict::OK)))
        .await
        .unwrap_err();
    reaches(Dependency::always(Verdict::OK)).await;
}

#[tokio::test(start_paused = true)]
async fn a_probe_that_never_ends_does_not_wedge_the_breaker() {
    // Each rejection takes 100 ms. The next probe waits for one break, or for a minute.
    for (breaker, rejected) in [
        (opens_after(1), 9),
        (opens_after(1).break_for(secs(1)), 599),
    ] {
        let policy = single(breaker).deadline(Duration::MAX).build();
        open_and_wait_out(&policy).await;
        let (stuck, healthy) = (Dependency::always(hang()), Dependency::always(Verdict::OK));
        let mut probe = Box::pin(stuck.call(&policy));
        assert!(probe.as_mut().now_or_never().is_none());
        sleep(ms(100)).await;
        assert_eq!(healthy.calls(&policy, rejected + 1).await, 1);
        assert_eq!(state(&policy), Closed);
    }
}

#[tokio::test(start_paused = true)]
async fn a_dependency_that_hangs_is_probed_after_every_fifty_rejections() {
    let policy = single(opens_after(1)).build();
    open_and_wait_out(&policy).await;
    assert_eq!(
        arrivals_in_a_second(&policy, hang()).await,
        [0, 255, 510, 765]
    );
    assert_eq!(state(&policy), Open);
}

#[tokio::test(start_paused = true)]
async fn only_so_many_probes_run_at_once() {
    let policy = Arc::new(single(opens_after(1).probes(3).probe_successes(3)).build());
    open_and_wait_out(&policy).await;
    let dependency = Arc::new(Dependency::always(after(10, Verdict::OK)));
    let tasks = (0..9).map(|_| {
        let (policy, dependency) = (policy.clone(), dependency.clone());
        async move { dependency.calls(&policy, 1).await }
    });
    tasks.collect::<JoinSet<_>>().join_all().await;
    assert_eq!((dependency.requests(), state(&policy)), (3, Closed));
}

#[tokio::test(start_paused = true)]
async fn calls_that_one_task_starts_together_are_one_probe() {
    for (verdict, successes, end) in [
        (Verdict::OK, 1, Closed),
        (Verdict::OK, 2, HalfOpen),
        (Verdict::TRANSIENT, 1, Open),
    ] {
        let policy = &single(opens_after(1).probe_successes(successes)).build();
        open_and_wait_out(policy).await;
        let dependency = &Dependency::always(after(150, verdict));
        let late = async {
            sleep(ms(1)).await;
            dependency.calls(policy, 1).await
        };
        tokio::join!(join_all((0..3).map(|_| dependency.calls(policy, 1))), late);
        assert_eq!((dependency.arrivals(), state(policy)), (vec![0; 3], end));
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_that_starts_batches_sends_few_of_their_calls_in_an_outage() {
    let policy = &single(opens_after(1)).build();
    open_and_wait_out(policy).await;
    let batch = async |verdict| {
        let dependency = Dependency::always(after(20, verdict));
        join_all((0..500).map(|_| dependency.call(policy))).await;
        sleep(secs(1)).await;
        dependency.requests()
    };
    let mut sent = Vec::new();
    for verdict in [[Verdict::TRANSIENT; 5], [Verdict::OK; 5]].concat() {
        sent.push(batch(verdict).await);
    }
    assert_eq!(sent, [500, 0, 32, 0, 32, 0, 32, 500, 500, 500]);
}

#[tokio::test(start_paused = true)]
async fn a_buffered_stream_sends_few_of_its_calls_in_an_outage() {
    let policy = single(opens_after(1)).build();
    open_and_wait_out(&policy).await;
    let down = Dependency::always(after(20, Verdict::TRANSIENT));
    let calls = stream::iter(0..30_000).map(|_| down.call(&policy));
    calls.buffer_unordered(256).count().await;
    // The first probe is the whole buffer.
    assert_eq!(down.requests(), 256 + 15 * 32);
}

#[tokio::test(start_paused = true)]
async fn calls_that_must_all_succeed_close_it_however_many_they_are() {
    for (width, successes) in [
        (32, [true, true]),
        (33, [false, true]),
        (5000, [false, true]),
    ] {
        let policy = &single(opens_after(1)).build();
        open_and_wait_out(policy).await;
        Dependency::always(Verdict::TRANSIENT)
            .calls(policy, 1)
            .await;
        sleep(secs(2)).await;
        // Slower than a rejection, which therefore drops the rest.
        let healthy = Dependency::always(after(150, Verdict::OK));
        for succeeds in successes {
            let all = try_join_all((0..width).map(|_| healthy.call(policy))).await;
            assert_eq!(all.is_ok(), succeeds, "{width}");
        }
        assert_eq!(state(policy), Closed);
    }
}

#[tokio::test(start_paused = true)]
async fn probes_that_show_nothing_cannot_keep_it_open() {
    for (breaker, closed) in [
        (opens_after(1), 6000),
        (opens_after(1).break_for(secs(8)), 16_000),
    ] {
        let (policy, timeline) = Timeline::of(single(breaker));
        open_and_wait_out(&policy).await;
        Dependency::always(after(500, Verdict::throttled()))
            .calls(&policy, 20)
            .await;
        let last = timeline
            .take()
            .into_iter()
            .rfind(|line| line.contains("breaker"));
        assert_eq!(last, Some(format!("{closed} breaker closed")));
    }
}

#[tokio::test(start_paused = true)]
async fn it_does_not_close_while_a_probe_may_yet_fail() {
    let (policy, timeline) = Timeline::of(single(opens_after(1)));
    open_and_wait_out(&policy).await;
    let slow = Dependency::always(after(9000, Verdict::TRANSIENT));
    let throttled = async {
        sleep(secs(1)).await;
        Dependency::always(after(500, Verdict::throttled()))
            .calls(&policy, 15)
            .await
    };
    tokio::join!(slow.calls(&policy, 1), throttled);
    assert_eq!(
        timeline.take_only("breaker"),
        [
            "breaker opened 1s",
            "breaker half-opened",
            "breaker opened 2s"
        ]
    );
}

#[test]
fn of_a_hundred_threads_one_gets_the_probe() {
    let policy = single(opens_after(1).break_for(Duration::from_nanos(1))).build();
    paused_runtime().block_on(Dependency::always(Verdict::TRANSIENT).calls(&policy, 1));
    let (barrier, through) = (Barrier::new(100), AtomicUsize::new(0));
    let arrive = || {
        let runtime = paused_runtime();
        let _entered = runtime.enter();
        let mut call = Box::pin(policy.run(|| {
            through.fetch_add(1, Ordering::SeqCst);
            std::future::pending::<Result<(), Said>>()
        }));
        barrier.wait();
        assert!(call.as_mut().now_or_never().is_none());
        barrier.wait();
    };
    std::thread::scope(|scope| (0..100).for_each(|_| drop(scope.spawn(arrive))));
    assert_eq!(through.into_inner(), 1);
}
