//! Waiting for a permit.

use futures_util::future::join_all;
use nresilience::{BreakerState, Ceiling, Hedge, Limiter, StopReason, Verdict};
use nresilience_tests::{Dependency, after, exact, ms, opens_after, secs, timed};
use tokio::time::{sleep, timeout};

use crate::hedge::warm;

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
async fn a_permit_that_comes_too_late_is_no_evidence() {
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
        (3, Some(BreakerState::Closed))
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
