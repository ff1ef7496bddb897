//! When a preset's attempt timeout gives way, and what a queue does to an attempt's time.

use std::time::Duration;

use futures_util::future::join_all;
use nresilience::{
    Attempt, Budget, Ceiling, Error, ErrorKind, Limiter, Policy, StopReason, Verdict,
};
use nresilience_tests::{Dependency, EXACT, after, exact, ms, secs, timed};
use tokio::time::sleep;

async fn time_left() -> Result<Duration, Error> {
    Ok(Attempt::current().unwrap().time_left())
}

#[tokio::test(start_paused = true)]
async fn work_that_no_retry_would_follow_has_the_whole_deadline() {
    for (builder, left) in [
        (exact(), 10),
        (exact().attempts(1), 30),
        (exact().repeatable(false), 30),
        (Policy::database(), 30),
        (exact().repeatable(false).attempt_timeout(secs(10)), 10),
    ] {
        assert_eq!(builder.build().run(time_left).await.unwrap(), secs(left));
    }
    let slow = Dependency::always(after(15_000, Verdict::OK));
    assert_eq!(slow.call(&exact().attempts(2).build()).await.unwrap(), 2);
}

#[tokio::test(start_paused = true)]
async fn so_has_an_attempt_that_holds_a_write_or_a_retrying_call() {
    let (outer, once, inner) = (
        exact().build(),
        exact().repeatable(false).build(),
        exact().build(),
    );
    let write = Dependency::always(after(25_000, Verdict::OK));
    assert_eq!(outer.run(|| write.call(&once)).await.unwrap(), 1);
    let throttled = Dependency::new([Verdict::throttled().after(secs(20)), Verdict::OK]);
    outer.run(|| throttled.call(&inner)).await.unwrap();
    assert_eq!(throttled.arrivals(), [0, 20_000]);
}

#[tokio::test(start_paused = true)]
async fn a_hung_admit_is_retried_before_unrepeatable_work() {
    let admit = |attempt: &Attempt| {
        let takes = if attempt.number() == 1 {
            secs(60)
        } else {
            ms(0)
        };
        async move { (sleep(takes).await, Verdict::OK).1 }
    };
    let (policy, write) = (
        exact().repeatable(false).build(),
        Dependency::always(Verdict::OK),
    );
    policy.run(|| write.request()).admit(admit).await.unwrap();
    assert_eq!(write.arrivals(), [10_100]);
}

#[tokio::test(start_paused = true)]
async fn a_queue_ends_in_time_to_leave_the_body_its_timeout() {
    for (builder, wait_ends, body_has) in [
        (exact(), 20_000, 10_000),
        (
            exact().deadline(secs(8)).attempt_timeout(secs(6)),
            4000,
            4001,
        ),
        (exact().deadline(secs(8)), 4000, 4001),
    ] {
        let (policy, limiter) = (builder.build(), Limiter::concurrency(1).queue(1));
        let call = async |held_for| {
            let held = limiter.acquire().await.unwrap();
            let release = async { (sleep(ms(held_for)).await, drop(held)) };
            tokio::join!(timed(policy.run(time_left).limit(&limiter)), release).0
        };
        assert_eq!(call(wait_ends - 1).await.0.unwrap(), ms(body_has));
        let (refused, took) = call(wait_ends + 1).await;
        let failure = refused.unwrap_err();
        assert_eq!(
            (
                failure.library_error().unwrap().kind(),
                failure.attempt_count()
            ),
            (ErrorKind::Refused, 1)
        );
        assert_eq!(
            (failure.reason(), took),
            (StopReason::DeadlineExceeded, ms(wait_ends))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_caller_whose_turn_would_come_too_late_is_refused_at_once() {
    let (policy, limiter) = (
        exact().deadline(secs(5)).build(),
        Limiter::per_second(1).queue(99),
    );
    let calls = join_all((0..6).map(|_| timed(policy.run(time_left).limit(&limiter)))).await;
    let ends: Vec<_> = calls
        .iter()
        .map(|(result, took)| (result.is_ok(), took.as_millis()))
        .collect();
    assert_eq!(
        ends,
        [
            (true, 0),
            (true, 1000),
            (true, 2000),
            (false, 100),
            (false, 100),
            (false, 100)
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_retry_starts_only_if_a_usual_attempt_fits() {
    for (fails_after, requests) in [(200, 2), (700, 1)] {
        let policy = exact().deadline(secs(1)).ceiling(Ceiling::new()).build();
        Dependency::always(after(300, Verdict::OK))
            .calls(&policy, 20)
            .await;
        let dependency = Dependency::new([
            after(fails_after, Verdict::TRANSIENT),
            after(300, Verdict::OK),
        ]);
        dependency.calls(&policy, 1).await;
        assert_eq!(dependency.requests(), requests);
    }
}

#[tokio::test(start_paused = true)]
async fn with_no_deadline_a_pushback_is_waited_out_for_five_minutes_or_max_delay() {
    let unbounded = exact().attempt_timeout(secs(1));
    for (builder, longest) in [
        (unbounded, 300),
        (unbounded.backoff(EXACT.max_delay(secs(9))), 9),
    ] {
        for (pushback, succeeds) in [(secs(longest), 1), (secs(longest) + ms(1), 0)] {
            let dependency = Dependency::new([Verdict::throttled().after(pushback), Verdict::OK]);
            assert_eq!(dependency.calls(&builder.build(), 1).await, succeeds);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_answer_is_read_although_the_task_was_late_and_out_of_turn() {
    let policy = exact().attempts(1).attempt_timeout(secs(1)).build();
    let answer = tokio::sync::Semaphore::new(0);
    let read = || async { Ok::<_, Error>(answer.acquire().await.is_ok()) };
    let mut calls = Box::pin(join_all((0..5000).map(|_| policy.run(read))));
    for _ in 0..50 {
        assert!(std::future::poll_fn(|cx| calls.as_mut().poll(cx).is_pending().into()).await);
        tokio::task::yield_now().await;
    }
    answer.add_permits(5000);
    sleep(secs(2)).await;
    assert_eq!(calls.await.iter().flatten().count(), 5000);
}

#[tokio::test(start_paused = true)]
async fn an_attempt_is_not_cut_for_a_retry_that_the_budget_or_the_breaker_denies() {
    let two_tokens = Budget::new().min_per_second(0.0).burst(2);
    let policy = exact().budget(two_tokens).build();
    let slow = Dependency::always(after(12_000, Verdict::OK));
    let results = join_all((0..5).map(|_| timed(slow.call(&policy)))).await;
    let took = results
        .into_iter()
        .map(|(result, took)| result.map(|_| took).unwrap());
    assert_eq!(took.filter(|took| *took == secs(12)).count(), 3);
    assert_eq!(slow.requests(), 7);

    let policy = Policy::http().build();
    let isolate = async { (sleep(secs(1)).await, policy.isolate().unwrap()) };
    let ((result, took), _) = tokio::join!(timed(slow.call(&policy)), isolate);
    assert_eq!((result.unwrap(), took), (8, secs(12)));
}

#[tokio::test(start_paused = true)]
async fn a_presets_timeout_leaves_out_a_short_wait_in_a_nested_queue() {
    let (outer, inner) = (exact().build(), exact().build());
    for (script, arrivals) in [
        ([after(7000, Verdict::OK)].as_slice(), [4000].as_slice()),
        (
            &[after(60_000, Verdict::OK), after(0, Verdict::OK)],
            &[4000, 14_100],
        ),
    ] {
        let limiter = Limiter::per_window(1, secs(4)).queue(5);
        drop(limiter.acquire().await);
        let dependency = Dependency::new(script.iter().copied());
        let body = || inner.run(|| dependency.request()).limit(&limiter);
        outer.run(body).await.unwrap();
        assert_eq!(dependency.arrivals(), arrivals);
    }
}

#[tokio::test(start_paused = true)]
async fn a_nested_queue_leaves_its_body_time_before_the_enclosing_deadline() {
    let (outer, inner) = (exact().build(), exact().build());
    let limiter = Limiter::concurrency(1).queue(5);
    let _held = limiter.acquire().await.unwrap();
    let body = || async {
        sleep(secs(3)).await;
        inner.run(time_left).limit(&limiter).await
    };
    let (result, took) = timed(outer.run(body)).await;
    assert!(!result.unwrap_err().into_error().unwrap().may_have_run());
    assert_eq!(took, secs(20));
}
