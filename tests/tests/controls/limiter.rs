//! Rate and concurrency limiters that do not queue.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use nresilience::{BreakerState, Classify, ErrorKind, Limiter, Policy, StopReason, Verdict};
use nresilience_tests::{Dependency, after, exact, ms, opens_after, secs, timed};
use tokio::time::{Instant, sleep};

pub(crate) async fn granted(limiter: &Limiter, tries: usize) -> usize {
    join_all((0..tries).map(|_| limiter.acquire()))
        .await
        .iter()
        .flatten()
        .count()
}

pub(crate) async fn pushback(limiter: &Limiter, weight: u32) -> Option<Duration> {
    limiter
        .weight(weight)
        .acquire()
        .await
        .unwrap_err()
        .retry_after()
}

#[tokio::test(start_paused = true)]
async fn a_rate_has_a_burst_of_one_second() {
    let limiter = Limiter::per_second(10);
    assert_eq!(granted(&limiter, 99).await, 10);
    sleep(ms(350)).await;
    assert_eq!((granted(&limiter, 99).await, limiter.in_use()), (3, 10));
    sleep(secs(60)).await;
    assert_eq!(granted(&limiter, 99).await, 10);
    assert_eq!(granted(&Limiter::per_second(10).burst(2), 99).await, 2);
    assert_eq!(granted(&Limiter::per_second(5000), 9999).await, 5000);
}

#[tokio::test(start_paused = true)]
async fn a_window_slides() {
    let limiter = Limiter::per_window(5, secs(10));
    assert_eq!(granted(&limiter, 2).await, 2);
    sleep(secs(6)).await;
    assert_eq!(
        (granted(&limiter, 3).await, pushback(&limiter, 3).await),
        (3, Some(secs(10)))
    );
    sleep(ms(3999)).await;
    assert_eq!(granted(&limiter, 1).await, 0);
    sleep(ms(1)).await;
    assert_eq!(granted(&limiter, 9).await, 2);
}

#[tokio::test(start_paused = true)]
async fn refused_callers_are_spread_over_the_coming_permits() {
    fastrand::seed(8);
    let limiter = Limiter::per_second(10);
    granted(&limiter, 10).await;
    for turn in 1..=300 {
        assert_eq!(pushback(&limiter, 1).await, Some(ms(100 * turn)));
    }
    for _ in 0..1000 {
        assert!((ms(100)..=secs(30)).contains(&pushback(&limiter, 1).await.unwrap()));
    }
    // None of them came back, so the next in line need not wait for them.
    sleep(secs(2)).await;
    assert_eq!(
        (granted(&limiter, 10).await, pushback(&limiter, 1).await),
        (10, Some(ms(100)))
    );
}

#[tokio::test(start_paused = true)]
async fn a_hundred_concurrent_calls_all_get_through_ten_a_second() {
    for (limiter, took) in [
        (Limiter::per_second(10), secs(9)),
        (Limiter::per_window(10, secs(1)), ms(9900)),
    ] {
        let (policy, dependency) = (Policy::http().build(), Dependency::always(Verdict::OK));
        let calls = join_all((0..100).map(|_| policy.run(|| dependency.request()).limit(&limiter)));
        let (results, elapsed) = timed(calls).await;
        assert_eq!((results.iter().flatten().count(), elapsed), (100, took));
    }
}

#[tokio::test(start_paused = true)]
async fn refusing_ninety_nine_of_a_hundred_leaves_breaker_and_budget_alone() {
    let limiter = Limiter::concurrency(1).name("the export slot");
    let (policy, dependency) = (
        exact().breaker(opens_after(1)).build(),
        Dependency::always(after(5000, Verdict::OK)),
    );
    let results =
        join_all((0..100).map(|_| policy.run(|| dependency.request()).limit(&limiter))).await;
    assert_eq!(
        (results.iter().flatten().count(), dependency.requests()),
        (1, 1)
    );
    let failure = results[1].as_ref().unwrap_err();
    assert_eq!(
        (failure.reason(), failure.may_have_run()),
        (StopReason::AttemptsExhausted, false)
    );
    assert_eq!(
        failure.library_error().unwrap().to_string(),
        "default: refused in this process by the export slot"
    );
    assert!(
        failure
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
async fn each_attempt_asks_again_and_holds_nothing_between() {
    let (rate, slots) = (Limiter::per_window(9, secs(60)), Limiter::concurrency(1));
    let (policy, dependency) = (
        exact().build(),
        Dependency::always(after(10, Verdict::TRANSIENT)),
    );
    let call = policy
        .run(|| dependency.request())
        .limit([&rate, &slots])
        .on_retry(|_, _| assert_eq!(slots.in_use(), 0));
    assert_eq!(
        (call.await.unwrap_err().attempt_count(), rate.in_use()),
        (3, 3)
    );
}

#[tokio::test(start_paused = true)]
async fn a_weight_that_can_never_fit_is_permanent() {
    let (policy, dependency) = (exact().build(), Dependency::always(Verdict::OK));
    for limiter in [
        Limiter::per_second(200),
        Limiter::per_window(200, secs(1)),
        Limiter::concurrency(200),
        Limiter::adaptive(),
    ] {
        for claim in [
            limiter.weight(201),
            limiter.weight(-1),
            limiter.weight(u128::MAX),
        ] {
            let failure = policy
                .run(|| dependency.request())
                .limit(claim)
                .await
                .unwrap_err();
            assert_eq!(
                (failure.reason(), failure.verdict()),
                (StopReason::Permanent, Verdict::PERMANENT)
            );
            assert_eq!(
                failure.library_error().unwrap().kind(),
                ErrorKind::Overweight
            );
        }
        let twice = policy
            .run(|| dependency.request())
            .limit([limiter.weight(101), limiter.weight(100)]);
        assert_eq!(twice.await.unwrap_err().reason(), StopReason::Permanent);
        let all = limiter.weight(200).acquire().await.unwrap();
        assert!(limiter.weight(0).acquire().await.is_ok());
        assert_eq!(limiter.in_use(), 200);
        drop(all);
    }
}

#[tokio::test(start_paused = true)]
async fn several_limiters_grant_all_or_none() {
    let (rate, window, slots) = (
        Limiter::per_second(5),
        Limiter::per_window(5, secs(1)),
        Limiter::concurrency(5),
    );
    let scarce = Limiter::per_window(1, secs(60));
    let (policy, dependency) = (exact().attempts(1).build(), Dependency::always(Verdict::OK));
    for succeeds in [true, false, false] {
        let claims = [
            rate.weight(2),
            window.weight(2),
            slots.weight(2),
            scarce.weight(1),
        ];
        assert_eq!(
            policy
                .run(|| dependency.request())
                .limit(claims)
                .await
                .is_ok(),
            succeeds
        );
        assert_eq!([rate.in_use(), window.in_use(), slots.in_use()], [2, 2, 0]);
    }
}

/// The time and weight of each grant, under bursty random demand for twice `quota` a period.
async fn grants(
    limiter: &Limiter,
    quota: u32,
    period: u64,
    random: &mut fastrand::Rng,
) -> Vec<(u64, u64)> {
    let (began, heaviest) = (
        Instant::now(),
        random.u32(1..=limiter.limit().min(quota / 40 + 2)),
    );
    let mut grants = Vec::new();
    for _ in 0..60 {
        let gap = [0, 1, period / 20, period / 3, period][random.usize(..5)];
        sleep(ms(random.u64(0..=gap))).await;
        for _ in 0..random.u32(0..=(quota / heaviest).min(200) * 2) {
            let weight = if random.bool() {
                1
            } else {
                random.u32(1..=heaviest)
            };
            if limiter.weight(weight).acquire().await.is_ok() {
                let now = began.elapsed().as_millis() as u64;
                match grants.last_mut() {
                    Some((at, sum)) if *at == now => *sum += u64::from(weight),
                    _ => grants.push((now, weight.into())),
                }
            }
        }
    }
    grants
}

/// The length and weight of every interval from one grant to another.
fn intervals(grants: &[(u64, u64)]) -> impl Iterator<Item = (u64, u64)> {
    let ends =
        (0..grants.len()).flat_map(|first| (first..grants.len()).map(move |last| (first, last)));
    ends.map(|(first, last)| {
        (
            grants[last].0 - grants[first].0,
            grants[first..=last].iter().map(|grant| grant.1).sum(),
        )
    })
}

#[tokio::test(start_paused = true)]
async fn no_interval_ever_admits_more_than_its_quota() {
    let mut random = fastrand::Rng::with_seed(9);
    let mut tight = 0;
    for case in 0..60 {
        let quota = random.u32(1..=[5, 100, 20_000][case % 3]);
        let (burst, period) = (random.u32(1..=quota * 2), random.u64(20..5000));

        let rate = grants(
            &Limiter::per_second(quota).burst(burst),
            quota,
            1000,
            &mut random,
        )
        .await;
        for (length, weight) in intervals(&rate) {
            assert!(
                weight * 1000 <= u64::from(burst) * 1000 + length * u64::from(quota),
                "case {case}"
            );
        }
        tight += usize::from(rate.iter().any(|grant| grant.1 == u64::from(burst)));

        let window = grants(
            &Limiter::per_window(quota, ms(period)),
            quota,
            period,
            &mut random,
        )
        .await;
        let fullest = intervals(&window)
            .filter(|(length, _)| *length < period)
            .map(|(_, weight)| weight)
            .max();
        assert!(fullest <= Some(quota.into()), "case {case}");
        tight += usize::from(fullest == Some(quota.into()));
    }
    assert!(
        tight > 70,
        "the demand reached the limit in only {tight} of 120 cases"
    );
}

#[tokio::test(start_paused = true)]
async fn extreme_settings_do_not_overflow() {
    for limiter in [
        Limiter::per_second(u32::MAX),
        Limiter::per_second(1).burst(u32::MAX),
        Limiter::per_window(u32::MAX, Duration::MAX),
        Limiter::concurrency(u32::MAX),
        Limiter::adaptive_between(u32::MAX, u32::MAX),
    ] {
        let _all = limiter.weight(u32::MAX).acquire().await.unwrap();
        for _ in 0..3 {
            assert_eq!(
                limiter.weight(u32::MAX).acquire().await.unwrap_err().kind(),
                ErrorKind::Refused
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_name_from_run_time_is_in_refusals() {
    let limiter = Limiter::concurrency(1)
        .name("static")
        .with_name(format!("tenant-{}", 7));
    let _held = limiter.acquire().await.unwrap();
    let refusal = limiter.acquire().await.unwrap_err();
    assert_eq!(refusal.to_string(), "refused in this process by tenant-7");
    assert_eq!(refusal.policy(), None);
    let overweight = limiter.weight(2).acquire().await.unwrap_err();
    assert_eq!(
        overweight.to_string(),
        "a weight of 2 can never fit tenant-7, which holds at most 1"
    );

    let (policy, dependency) = (
        exact().name("uploads").build(),
        Dependency::always(Verdict::OK),
    );
    let failure = policy
        .run(|| dependency.request())
        .limit(&limiter)
        .await
        .unwrap_err();
    assert_eq!(failure.library_error().unwrap().policy(), Some("uploads"));
}

#[tokio::test(start_paused = true)]
async fn an_owned_permit_goes_back_once_and_only_if_it_was_lent() {
    for (limiter, left_in_use) in [(Limiter::concurrency(2), 1), (Limiter::per_second(2), 2)] {
        let limiter = Arc::new(limiter);
        let acquire = || limiter.clone().acquire_owned();
        let (first, _second) = (acquire().await.unwrap(), acquire().await.unwrap());
        assert_eq!(acquire().await.unwrap_err().kind(), ErrorKind::Refused);
        tokio::spawn(async { drop(first) }).await.unwrap();
        assert_eq!(limiter.in_use(), left_in_use);
    }
}

#[tokio::test(start_paused = true)]
async fn an_adaptive_limiter_measures_an_owned_permit() {
    let limiter = Arc::new(Limiter::adaptive());
    for _ in 0..3 {
        let all = (0..limiter.limit()).map(|_| limiter.clone().acquire_owned());
        let _permits = join_all(all).await;
        sleep(ms(10)).await;
    }
    assert_eq!(limiter.limit(), 23);
}
