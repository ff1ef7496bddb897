//! Waiting for a permit.

use std::thread;

use futures_util::future::{join_all, poll_immediate};
use nresilience::{
    BreakerState, Ceiling, Classify, ErrorKind, Hedge, Limiter, StopReason, Verdict,
};
use nresilience_tests::{Dependency, after, exact, ms, opens_after, secs, timed};
use tokio::time::{sleep, timeout};

use crate::hedge::warm;
use crate::limiter::granted;
use crate::queue_turns::each;

#[tokio::test(start_paused = true)]
async fn the_queue_is_bounded_and_first_come_first_served() {
    for limiter in [
        Limiter::concurrency(1),
        Limiter::per_second(10).burst(1),
        Limiter::per_window(1, ms(100)),
    ] {
        let limiter = &limiter.queue(3);
        let served = join_all((0..5).map(|caller| async move {
            sleep(ms(caller)).await;
            let (permit, waited) = timed(limiter.acquire()).await;
            sleep(ms(100)).await;
            permit.ok().map(|_| waited.as_millis() as u64 + caller)
        }));
        assert_eq!(
            served.await,
            [Some(0), Some(100), Some(200), Some(300), None]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_light_caller_does_not_overtake_and_a_cancelled_one_does_not_block() {
    let limiter = Limiter::concurrency(3).queue(2);
    let _held = limiter.acquire().await.unwrap();
    let (heavy, (light, waited)) = tokio::join!(
        timeout(ms(40), limiter.weight(3).acquire()),
        timed(limiter.acquire())
    );
    assert_eq!(
        (heavy.is_err(), light.is_ok(), waited),
        (true, true, ms(40))
    );
    assert_eq!((limiter.queued(), limiter.in_use()), (0, 2));
}

#[tokio::test(start_paused = true)]
async fn running_out_of_time_in_the_queue_is_a_refusal() {
    let limiter = Limiter::concurrency(1).queue(1).name("the slot");
    let _held = limiter.acquire().await.unwrap();
    let policy = exact()
        .attempts(2)
        .attempt_timeout(secs(1))
        .breaker(opens_after(1))
        .build();
    let dependency = Dependency::always(Verdict::OK);
    let (failure, took) = timed(policy.run(|| dependency.request()).limit(&limiter)).await;
    let failure = failure.unwrap_err();
    assert_eq!(
        (failure.reason(), failure.may_have_run(), took),
        (StopReason::AttemptsExhausted, false, secs(3))
    );
    assert_eq!(
        failure.library_error().unwrap().to_string(),
        "default: refused in this process by the slot"
    );

    let by_hand = policy
        .run(|| async { limiter.acquire().await.map(drop) })
        .await
        .unwrap_err();
    assert!(
        by_hand
            .attempts()
            .iter()
            .all(|attempt| attempt.verdict() == Verdict::refused())
    );
    let status = policy.status();
    assert_eq!(
        (status.breaker(), status.budget_tokens()),
        (Some(BreakerState::Closed), Some(30.0))
    );
}

#[tokio::test(start_paused = true)]
async fn with_no_deadline_the_attempt_timeout_bounds_the_wait_and_then_starts_afresh() {
    let limiter = Limiter::concurrency(1).queue(99);
    let policy = exact()
        .attempts(1)
        .attempt_timeout(secs(1))
        .breaker(opens_after(1))
        .build();
    let healthy = Dependency::always(after(300, Verdict::OK));
    let results = join_all((0..9).map(|_| policy.run(|| healthy.request()).limit(&limiter))).await;
    assert_eq!(
        (results.iter().flatten().count(), policy.status().breaker()),
        (4, Some(BreakerState::Closed))
    );
}

#[tokio::test(start_paused = true)]
async fn time_in_the_queue_is_not_latency() {
    let limiter = Limiter::concurrency(1).queue(999);
    let (policy, timeline) = warm(exact().hedge(Hedge::new()).ceiling(Ceiling::new())).await;
    let dependency = Dependency::always(after(1, Verdict::OK));
    let reports =
        join_all((0..500).map(|_| policy.run(|| dependency.request()).limit(&limiter).report()))
            .await;
    assert!(
        reports
            .into_iter()
            .all(|report| report.unwrap().attempts()[0].duration() == ms(1))
    );
    assert_eq!(
        (
            policy.status().hedge_delay(),
            timeline.take_only("hedge").len()
        ),
        (Some(ms(10)), 0)
    );
}

#[tokio::test(start_paused = true)]
async fn limiters_named_in_opposite_orders_do_not_deadlock() {
    let (a, b) = (
        Limiter::concurrency(1).queue(99),
        Limiter::concurrency(1).queue(99),
    );
    let (policy, dependency) = (
        exact().attempts(1).build(),
        Dependency::always(after(10, Verdict::OK)),
    );
    let order = |call| if call % 2 == 0 { [&a, &b] } else { [&b, &a] };
    let (results, took) =
        timed(join_all((0..20).map(|call| {
            policy.run(|| dependency.request()).limit(order(call))
        })))
        .await;
    assert_eq!((results.iter().flatten().count(), took), (20, ms(200)));
}

#[tokio::test(start_paused = true)]
async fn no_permit_leaks_wherever_a_call_is_dropped() {
    fastrand::seed(10);
    let (slots, adaptive) = (
        Limiter::concurrency(4).queue(9),
        Limiter::adaptive_between(2, 5).queue(9),
    );
    let rate = Limiter::per_second(300).burst(3).queue(9);
    let builder = exact()
        .attempts(5)
        .no_budget()
        .no_backoff()
        .attempt_timeout(ms(60))
        .hedge(Hedge::new());
    let (policy, timeline) = warm(builder).await;
    let pause = || sleep(ms(fastrand::u64(0..4)));
    let call = || async {
        sleep(ms(fastrand::u64(0..20_000))).await;
        let verdict = || {
            if fastrand::bool() {
                Verdict::OK
            } else {
                Verdict::TRANSIENT
            }
        };
        let dependency =
            Dependency::new([0; 5].map(|_| after(fastrand::u64(0..9).pow(2), verdict())));
        let body = || {
            assert!(slots.in_use() <= 4 && adaptive.in_use() <= 5);
            dependency.request()
        };
        let claims = [
            slots.weight(fastrand::u8(1..=2)),
            rate.weight(1),
            adaptive.weight(1),
        ];
        let call = policy.run(body).before_attempt(pause).limit(claims);
        timeout(ms(fastrand::u64(0..150)), call).await.is_err()
    };
    let dropped = join_all((0..3000).map(|_| call()))
        .await
        .into_iter()
        .filter(|&dropped| dropped)
        .count();
    assert!((500..2500).contains(&dropped), "{dropped}");
    assert_eq!(timeline.take_only("dropped").len(), dropped);
    assert_eq!(
        [
            slots.in_use(),
            adaptive.in_use(),
            slots.queued(),
            adaptive.queued(),
            rate.queued()
        ],
        [0; 5]
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn no_wakeup_is_lost_between_threads() {
    static SLOT: Limiter = Limiter::concurrency(1).queue(8);
    let worker = || async {
        for _ in 0..2000 {
            let _permit = SLOT.acquire().await.unwrap();
            assert_eq!(SLOT.in_use(), 1);
            tokio::task::yield_now().await;
        }
    };
    let workers = join_all((0..8).map(|_| tokio::spawn(worker())));
    assert!(
        timeout(secs(120), workers)
            .await
            .unwrap()
            .iter()
            .all(Result::is_ok)
    );
}

#[tokio::test(start_paused = true)]
async fn a_released_permit_goes_to_the_waiter_and_not_to_a_newcomer() {
    let limiter = Limiter::concurrency(1).queue(1);
    let held = limiter.acquire().await.unwrap();
    let mut waiter = Box::pin(limiter.acquire());
    assert!(poll_immediate(&mut waiter).await.is_none());
    drop(held);
    sleep(secs(60)).await;
    assert_eq!(granted(&limiter, 1).await, 0);
    assert!(waiter.await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_caller_whose_permit_cannot_come_in_time_is_refused_at_once() {
    for limiter in [Limiter::per_second(1), Limiter::per_window(1, secs(1))] {
        let limiter = limiter.queue(99);
        let policy = exact().attempts(1).attempt_timeout(ms(2500)).build();
        let dependency = Dependency::always(Verdict::OK);
        let call = async |_| {
            let (result, took) = timed(policy.run(|| dependency.request()).limit(&limiter)).await;
            (result.err().map(|failure| failure.verdict()), took)
        };
        let patient = async {
            sleep(ms(1)).await;
            (limiter.queued(), timed(limiter.acquire()).await.1)
        };
        let (calls, patient) = tokio::join!(each((0..5).map(call)), patient);
        let refused = (Some(Verdict::refused().after(secs(3))), ms(0));
        assert_eq!(
            calls,
            [
                (None, ms(0)),
                (None, secs(1)),
                (None, secs(2)),
                refused,
                refused
            ]
        );
        assert_eq!(patient, (2, ms(2999)));
    }
}

#[tokio::test(start_paused = true)]
async fn nobody_queues_for_one_limiter_if_another_cannot_grant_in_time() {
    let (slot, daily) = (
        Limiter::concurrency(1).queue(9),
        Limiter::per_window(1, secs(86_400)),
    );
    let _held = (
        slot.acquire().await.unwrap(),
        daily.acquire().await.unwrap(),
    );
    let (policy, dependency) = (exact().attempts(1).build(), Dependency::always(Verdict::OK));
    let (result, took) = timed(policy.run(|| dependency.request()).limit([&slot, &daily])).await;
    let retry_after = result.unwrap_err().library_error().unwrap().retry_after();
    assert_eq!(
        (retry_after, took, slot.queued()),
        (Some(secs(86_400)), ms(0), 0)
    );
}

#[tokio::test(start_paused = true)]
async fn waiters_that_are_not_polled_hold_up_nobody_and_make_no_burst() {
    // The newcomer waits for one roll call, or for a refill and the roll call that follows it.
    for (arrives, waits) in [(1050, 10), (0, 120)] {
        for limiter in [
            Limiter::per_second(10).burst(1),
            Limiter::per_window(1, ms(100)),
        ] {
            let limiter = limiter.queue(501);
            granted(&limiter, 1).await;
            let mut idle: Vec<_> = (0..500).map(|_| Box::pin(limiter.acquire())).collect();
            for waiter in &mut idle {
                assert!(poll_immediate(waiter).await.is_none());
            }
            sleep(ms(arrives)).await;
            let (permit, waited) = timed(limiter.acquire()).await;
            assert_eq!(
                (permit.is_ok(), waited, limiter.queued()),
                (true, ms(waits), 0)
            );

            sleep(secs(100)).await;
            let served = each(idle.into_iter().map(async |waiter| timed(waiter).await.1)).await;
            assert_eq!(served, (0..500).map(|n| ms(100 * n)).collect::<Vec<_>>());
        }
    }
}

#[cfg(feature = "testing")]
#[tokio::test(start_paused = true)]
async fn no_waiter_is_served_after_the_grace_of_a_drain() {
    nresilience::testing::Sandbox::start();
    let (rate, slot) = (
        Limiter::per_second(1).queue(9),
        Limiter::concurrency(1).queue(9),
    );
    let held = (rate.acquire().await.unwrap(), slot.acquire().await.unwrap());
    let mut unpolled = Box::pin(slot.acquire());
    assert!(poll_immediate(&mut unpolled).await.is_none());
    let wait = async |limiter: &Limiter| {
        let (permit, waited) = timed(limiter.acquire()).await;
        (permit.is_ok(), waited.as_millis())
    };
    let (ends, ()) = tokio::join!(each([&rate, &rate, &rate, &slot].map(wait)), async {
        sleep(ms(100)).await;
        nresilience::drain(ms(2400));
    });
    assert_eq!(
        ends,
        [(true, 1000), (true, 2000), (false, 100), (false, 2500)]
    );
    drop(held);
    assert_eq!(unpolled.await.unwrap_err().kind(), ErrorKind::Refused);
    assert_eq!((slot.in_use(), slot.queued(), rate.queued()), (0, 0, 0));
}

#[test]
fn a_thread_with_no_runtime_waits_for_a_release() {
    let limiter = Limiter::concurrency(3).queue(1);
    let held = limiter.weight(2).acquire_blocking().unwrap();
    thread::scope(|scope| {
        let waiter = scope.spawn(|| limiter.weight(3).acquire_blocking().unwrap());
        while limiter.queued() == 0 {
            thread::yield_now();
        }
        let errors = [1, 4].map(|weight| limiter.weight(weight).acquire_blocking().unwrap_err());
        assert_eq!(
            errors.map(|error| error.kind()),
            [ErrorKind::Refused, ErrorKind::Overweight]
        );
        drop(held);
        let _permit = waiter.join().unwrap();
        assert_eq!(limiter.in_use(), 3);
    });
}

#[test]
fn threads_with_no_runtime_keep_to_a_rate() {
    let limiter = Limiter::per_second(500).burst(1).queue(4);
    let began = std::time::Instant::now();
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..5).for_each(|_| drop(limiter.acquire_blocking().unwrap())));
        }
    });
    assert!(began.elapsed() >= ms(2) * 19);
    assert_eq!(limiter.queued(), 0);
}
