//! Hedging, and the latency estimate that times it.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::future::join_all;
use nresilience::{
    Attempt, Budget, Criticality, Hedge, Limiter, Policy, PolicyBuilder, StopReason, Verdict,
};
use nresilience_tests::{
    Dependency, Said, Timeline, after, exact, hang, ms, opens_after, secs, timed,
};
use tokio::time::sleep;

pub(crate) const AT_50_MS: Hedge = Hedge::new().min_delay(ms(50)).window(secs(86_400));
const NO_FLOOR: Budget = Budget::new().min_per_second(0.0).burst(10).fraction(0.25);

pub(crate) fn hedged() -> PolicyBuilder {
    exact().hedge(AT_50_MS).budget(NO_FLOOR)
}

/// The policy, after enough quick successes that a few slow ones leave its estimate alone.
pub(crate) async fn warm(builder: PolicyBuilder) -> (Policy, Timeline) {
    let (policy, timeline) = Timeline::of(builder);
    Dependency::always(after(1, Verdict::OK))
        .calls(&policy, 200)
        .await;
    timeline.take();
    (policy, timeline)
}

#[tokio::test(start_paused = true)]
async fn the_first_ok_wins_and_the_loser_is_discarded() {
    static SLOTS: Limiter = Limiter::concurrency(2);
    let (policy, timeline) = warm(hedged()).await;
    let dependency = Dependency::new([hang(), after(10, Verdict::OK)]);
    let report = policy
        .run(|| dependency.request())
        .limit(&SLOTS)
        .report()
        .await
        .unwrap();
    assert_eq!(
        (dependency.arrivals(), *report.value(), SLOTS.in_use()),
        (vec![0, 50], 2, 0)
    );
    let log: Vec<_> = report
        .attempts()
        .iter()
        .map(|a| (a.number(), a.is_hedge(), a.is_discarded(), a.duration()))
        .collect();
    assert_eq!(log, [(1, false, true, ms(60)), (2, true, false, ms(10))]);
    assert_eq!(
        timeline.take(),
        [
            "0 hedge started 2",
            "10 attempt 2 ok",
            "10 hedge won 2",
            "10 hedge discarded 1",
            "10 finished succeeded after 2"
        ]
    );
    assert_eq!(policy.status().budget_tokens(), Some(9.25));
}

#[tokio::test(start_paused = true)]
async fn one_copys_failure_does_not_end_the_call() {
    for failure in [Verdict::TRANSIENT, Verdict::PERMANENT] {
        let (policy, _) = warm(hedged()).await;
        let first_wins = Dependency::new([after(200, Verdict::OK), after(10, failure)]);
        assert_eq!(
            (
                first_wins.call(&policy).await.unwrap(),
                first_wins.requests()
            ),
            (1, 2)
        );
        let hedge_wins = Dependency::new([after(60, failure), after(200, Verdict::OK)]);
        assert_eq!(
            (
                hedge_wins.call(&policy).await.unwrap(),
                hedge_wins.requests()
            ),
            (2, 2)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn attempts_count_every_copy() {
    let (policy, _) = warm(hedged()).await;
    let dependency = Dependency::always(after(100, Verdict::TRANSIENT));
    let failure = dependency.call(&policy).await.unwrap_err();
    assert_eq!(
        (dependency.arrivals(), failure.reason()),
        (vec![0, 50, 350], StopReason::AttemptsExhausted)
    );

    let (policy, _) = warm(
        hedged()
            .attempts(9)
            .deadline(secs(1))
            .hedge(AT_50_MS.max_concurrent(3)),
    )
    .await;
    let dependency = Dependency::always(hang());
    assert_eq!(
        dependency.call(&policy).await.unwrap_err().reason(),
        StopReason::DeadlineExceeded
    );
    assert_eq!(dependency.arrivals(), [0, 50, 100]);
}

#[tokio::test(start_paused = true)]
async fn the_callers_own_error_outlasts_a_copy_that_times_out() {
    let (policy, _) = warm(hedged().attempts(2)).await;
    let failure = Dependency::new([after(60, Verdict::TRANSIENT), hang()])
        .call(&policy)
        .await
        .unwrap_err();
    assert_eq!(failure.into_error(), Some(Said(1, Verdict::TRANSIENT)));
}

#[tokio::test(start_paused = true)]
async fn a_hedge_that_is_refused_costs_nothing_and_disturbs_nothing() {
    let (policy, _) = warm(hedged()).await;
    let (dependency, one) = (
        Dependency::always(after(200, Verdict::OK)),
        Limiter::concurrency(1),
    );
    let first_only = |attempt: &Attempt| {
        if attempt.number() == 1 {
            Verdict::OK
        } else {
            Verdict::refused()
        }
    };
    assert_eq!(
        timed(policy.run(|| dependency.request()).admit(first_only))
            .await
            .1,
        ms(200)
    );
    assert_eq!(
        timed(policy.run(|| dependency.request()).limit(&one))
            .await
            .1,
        ms(200)
    );
    assert_eq!(
        (dependency.requests(), policy.status().budget_tokens()),
        (2, Some(10.0))
    );
}

/// The hedge events of a call whose attempts take 200 ms. It must succeed then.
pub(crate) async fn events_of_slow_call(policy: &Policy, timeline: &Timeline) -> Vec<String> {
    timeline.take();
    let (result, took) = timed(Dependency::always(after(200, Verdict::OK)).call(policy)).await;
    assert_eq!((result.unwrap(), took), (1, ms(200)));
    timeline.take_only("hedge")
}

#[tokio::test(start_paused = true)]
async fn an_empty_budget_suppresses_it() {
    let (policy, timeline) = warm(hedged().budget(NO_FLOOR.burst(1))).await;
    assert_eq!(
        events_of_slow_call(&policy, &timeline).await,
        ["hedge started 2", "hedge discarded 2"]
    );
    assert_eq!(
        events_of_slow_call(&policy, &timeline).await,
        ["hedge suppressed Budget"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_breaker_halfway_to_opening_suppresses_it() {
    for (failures, event) in [(2, "hedge started 2"), (3, "hedge suppressed Breaker")] {
        let (policy, timeline) = warm(hedged().attempts(4).breaker(opens_after(6))).await;
        let script = [
            vec![Verdict::TRANSIENT; failures],
            vec![Verdict::refused().after(secs(60))],
        ]
        .concat();
        Dependency::new(script).calls(&policy, 1).await;
        assert_eq!(events_of_slow_call(&policy, &timeline).await[0], event);
    }
}

#[tokio::test(start_paused = true)]
async fn sheddable_work_and_a_cold_estimate_arm_no_hedge() {
    let (policy, timeline) = warm(hedged().ambient_criticality(true)).await;
    assert_eq!(
        Criticality::Sheddable
            .scope(events_of_slow_call(&policy, &timeline))
            .await,
        [""; 0]
    );
    assert_eq!(
        Criticality::SheddablePlus
            .scope(events_of_slow_call(&policy, &timeline))
            .await
            .len(),
        2
    );

    let (policy, timeline) = Timeline::of(hedged());
    Dependency::always(after(1, Verdict::OK))
        .calls(&policy, 19)
        .await;
    assert_eq!(events_of_slow_call(&policy, &timeline).await, [""; 0]);
    assert_eq!(events_of_slow_call(&policy, &timeline).await.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn an_attempt_that_holds_unrepeatable_work_is_not_hedged() {
    let ((outer, timeline), inner) = (warm(hedged()).await, exact().repeatable(false).build());
    let dependency = Dependency::always(after(200, Verdict::OK));
    outer.run(|| dependency.call(&inner)).await.unwrap();
    assert_eq!(
        (dependency.requests(), timeline.take_only("hedge")),
        (1, vec!["hedge suppressed NotRepeatable".into()])
    );
}

#[tokio::test(start_paused = true)]
async fn the_estimate_is_never_below_the_quantile_nor_an_eighth_above() {
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..40 {
        let (quantile, scale) = (0.5 + random.f64() * 0.49, 1 << random.u32(0..20));
        let hedge = Hedge::new()
            .quantile(quantile)
            .min_delay(ms(0))
            .window(Duration::MAX);
        let policy = exact()
            .deadline(Duration::MAX)
            .hedge(hedge)
            .ambient_criticality(true)
            .build();
        let mut latencies: Vec<u64> = (0..random.usize(20..200))
            .map(|_| random.u64(1..=8 * scale))
            .collect();
        let dependency =
            Dependency::new(latencies.iter().map(|&latency| after(latency, Verdict::OK)));
        Criticality::Sheddable
            .scope(dependency.calls(&policy, latencies.len()))
            .await;
        latencies.sort();
        let truth = ms(latencies[(quantile * latencies.len() as f64).ceil() as usize - 1]);
        let estimate = policy.status().hedge_delay().unwrap();
        assert!(
            truth <= estimate && estimate <= truth + truth / 8,
            "{estimate:?} for {truth:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_estimate_forgets_what_has_left_its_window() {
    let policy = exact().hedge(Hedge::new()).build();
    Dependency::always(after(512, Verdict::OK))
        .calls(&policy, 20)
        .await;
    assert_eq!(
        policy.status().hedge_delay(),
        Some(Duration::from_micros(524_288))
    );
    sleep(secs(30)).await;
    assert_eq!(policy.status().hedge_delay(), None);
}

/// The sorted latencies of `calls` calls, 5 ms apart, and the attempts that they sent.
async fn load(
    policy: &Policy,
    calls: u64,
    latency: impl Fn() -> Duration + Copy,
) -> (Vec<Duration>, usize) {
    let attempts = &AtomicUsize::new(0);
    let request = move || async move {
        attempts.fetch_add(1, Ordering::Relaxed);
        sleep(latency()).await;
        Ok::<_, Said>(())
    };
    let mut latencies = join_all((0..calls).map(|call| async move {
        sleep(ms(call * 5)).await;
        let (result, took) = timed(policy.run(request)).await;
        result.map(|()| took).unwrap()
    }))
    .await;
    latencies.sort();
    (latencies, attempts.load(Ordering::Relaxed))
}

/// Log-normal around 10 ms, and 2% take a second.
fn long_tail() -> Duration {
    let normal = (0..12).map(|_| fastrand::f64()).sum::<f64>() - 6.0;
    if fastrand::f64() < 0.02 {
        secs(1)
    } else {
        ms(10).mul_f64((normal / 2.0).exp())
    }
}

#[tokio::test(start_paused = true)]
async fn hedging_cuts_the_tail_tenfold_for_little_load() {
    fastrand::seed(5);
    let (plain, _) = load(&Policy::http().build(), 10_000, long_tail).await;
    let (hedged, attempts) = load(
        &Policy::http().hedge(Hedge::new()).build(),
        10_000,
        long_tail,
    )
    .await;
    println!(
        "p99 {:?} -> {:?}, {attempts} attempts",
        plain[9899], hedged[9899]
    );
    assert_eq!(plain[9899], secs(1));
    assert!(hedged[9899] * 10 <= plain[9899], "{:?}", hedged[9899]);
    assert!(attempts <= 10_700, "{attempts}");
}

#[tokio::test(start_paused = true)]
async fn when_everything_is_slow_hedges_stay_within_the_budget() {
    fastrand::seed(6);
    let policy = Policy::http().hedge(Hedge::new()).build();
    load(&policy, 4000, long_tail).await;
    let (_, attempts) = load(&policy, 2000, || secs(1)).await;
    // The burst, a tenth of the successes, and three a second for eleven seconds.
    assert!(
        (2030..=2000 + 30 + 200 + 33).contains(&attempts),
        "{attempts}"
    );
}

#[tokio::test(start_paused = true)]
async fn cancelled_attempts_do_not_drag_the_estimate_down() {
    fastrand::seed(7);
    let policy = Policy::http()
        .no_budget()
        .hedge(Hedge::new().quantile(0.5).window(secs(20)))
        .build();
    // The true median is 250 ms. Half the attempts above it lose to a quick hedge.
    load(&policy, 8000, || {
        if fastrand::f64() < 0.4 {
            ms(10)
        } else {
            ms(fastrand::u64(100..=1000))
        }
    })
    .await;
    let estimate = policy.status().hedge_delay().unwrap();
    assert!((ms(220)..ms(310)).contains(&estimate), "{estimate:?}");
}

#[tokio::test(start_paused = true)]
async fn hedges_that_stop_winning_thin_out_and_come_back() {
    let (policy, timeline) = warm(hedged().no_budget().hedge(AT_50_MS.quantile(0.5))).await;
    let mut each_minute = Vec::new();
    for minute in 0..10 {
        let hedge = if minute < 3 {
            hang()
        } else {
            after(1, Verdict::OK)
        };
        let calls = async {
            for _ in 0..80 {
                Dependency::new([after(100, Verdict::OK), hedge])
                    .calls(&policy, 1)
                    .await;
                Dependency::always(Verdict::OK).calls(&policy, 2).await;
            }
        };
        tokio::join!(calls, sleep(secs(60)));
        each_minute.push(timeline.take_only("hedge started").len());
    }
    assert_eq!(each_minute, [80, 40, 20, 10, 20, 30, 40, 50, 60, 70]);
}

#[tokio::test(start_paused = true)]
async fn as_many_copies_run_at_once_as_max_concurrent_says() {
    let hedge = AT_50_MS.max_concurrent(100);
    let builder = hedged().attempts(u32::MAX).deadline(secs(60)).no_budget();
    let (policy, _) = warm(builder.hedge(hedge)).await;
    let dependency = Dependency::always(hang());
    let failure = dependency.call(&policy).await.unwrap_err();
    assert_eq!(failure.reason(), StopReason::DeadlineExceeded);
    assert_eq!(
        dependency.arrivals(),
        Vec::from_iter((0..100).map(|copy| copy * 50))
    );
}

#[tokio::test(start_paused = true)]
async fn a_nested_call_that_hedged_has_used_its_retries_even_if_each_copy_is_refused() {
    let (inner, _) = warm(hedged().attempts(2)).await;
    let cache = Dependency::always(after(100, Verdict::refused()));
    let body = || async {
        let _ = cache.call(&inner).await;
        Err::<(), _>(Said(0, Verdict::TRANSIENT))
    };
    let failure = exact().build().run(body).await.unwrap_err();
    assert_eq!(
        (failure.attempt_count(), cache.arrivals()),
        (1, vec![0, 50])
    );
}
