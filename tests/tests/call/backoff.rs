//! Delays, pushbacks and time bounds.

use std::time::Duration;

use nresilience::{
    Backoff, Budget, Ceiling, ErrorKind, Hedge, Jitter, Policy, PolicyBuilder, StopReason, Verdict,
};
use nresilience_tests::{Dependency, EXACT, after, exact, hang, ms, opens_after, secs, timed};

async fn delays(builder: PolicyBuilder, verdict: Verdict) -> Vec<Duration> {
    let (policy, dependency) = (
        builder.no_budget().deadline(Duration::MAX).build(),
        Dependency::always(verdict),
    );
    let mut delays = Vec::new();
    policy
        .run(|| dependency.request())
        .on_retry(|_, delay| delays.push(delay))
        .await
        .unwrap_err();
    delays
}

#[tokio::test(start_paused = true)]
async fn the_curves() {
    let four = exact().attempts(4);
    assert_eq!(
        delays(four, Verdict::TRANSIENT).await,
        [ms(100), ms(200), ms(400)]
    );
    assert_eq!(
        delays(four, Verdict::throttled()).await,
        [secs(1), secs(2), secs(4)]
    );
    assert_eq!(
        delays(
            four.backoff(EXACT.transient_base(ms(50))),
            Verdict::TRANSIENT
        )
        .await,
        [ms(50), ms(100), ms(200)]
    );
    assert_eq!(
        delays(four.backoff(EXACT.factor(1.5)), Verdict::TRANSIENT).await,
        [ms(100), ms(150), ms(225)]
    );
    assert_eq!(
        delays(four.no_backoff(), Verdict::throttled()).await,
        [ms(0); 3]
    );
    let linear = Backoff::new()
        .custom(|attempt, _| secs(attempt.into()))
        .max_delay(ms(2500));
    assert_eq!(
        delays(four.backoff(linear), Verdict::TRANSIENT).await,
        [secs(1), secs(2), ms(2500)]
    );
}

#[tokio::test(start_paused = true)]
async fn a_default_gives_way_to_what_is_written() {
    assert_eq!(
        delays(
            exact().backoff(EXACT.transient_base(secs(60))),
            Verdict::TRANSIENT
        )
        .await,
        [secs(60); 2]
    );
    assert_eq!(
        delays(
            exact().backoff(EXACT.max_delay(ms(20))),
            Verdict::throttled()
        )
        .await,
        [ms(20); 2]
    );
}

#[tokio::test(start_paused = true)]
async fn two_thousand_attempts_stay_at_the_cap() {
    let delays = delays(
        exact()
            .attempts(2000)
            .backoff(EXACT.transient_base(secs(1))),
        Verdict::TRANSIENT,
    )
    .await;
    assert_eq!(delays[..6], [1, 2, 4, 8, 16, 30].map(secs));
    assert_eq!(delays[6..], [secs(30); 1993]);
    let zero = exact().attempts(2000).backoff(EXACT.transient_base(ms(0)));
    assert_eq!(self::delays(zero, Verdict::TRANSIENT).await, [ms(0); 1999]);
}

#[tokio::test(start_paused = true)]
async fn jitter_spreads_at_the_first_retry_and_at_the_cap() {
    fastrand::seed(1);
    for (jitter, least) in [(Jitter::Full, 0.0), (Jitter::Equal, 0.5)] {
        let builder = Policy::builder().backoff(Backoff::new().jitter(jitter));
        let mut first = Vec::new();
        for _ in 0..1000 {
            first.extend(delays(builder.attempts(2), Verdict::TRANSIENT).await);
        }
        let capped = delays(builder.attempts(1021), Verdict::TRANSIENT)
            .await
            .split_off(20);
        for (delays, whole) in [(first, ms(100)), (capped, secs(30))] {
            let mut tenths = [0; 10];
            for delay in delays {
                let place = (delay.div_duration_f64(whole) - least) / (1.0 - least);
                assert!((0.0..1.0).contains(&place), "{delay:?}");
                tenths[(place * 10.0) as usize] += 1;
            }
            assert!(
                tenths.iter().all(|count| (60..=140).contains(count)),
                "{tenths:?}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_servers_pushback_is_never_shortened() {
    let minute = Verdict::throttled().after(secs(60));
    let dependency = Dependency::new([minute, Verdict::OK]);
    dependency
        .call(&Policy::builder().deadline(secs(300)).no_backoff().build())
        .await
        .unwrap();
    assert_eq!(dependency.arrivals(), [0, 60_000]);

    // It fits neither the default deadline nor, without a deadline, a written `max_delay`.
    let unbounded = Policy::builder().deadline(Duration::MAX);
    let capped = unbounded.backoff(Backoff::new().max_delay(secs(30)));
    for builder in [Policy::builder(), capped] {
        let (failure, took) = timed(Dependency::always(minute).call(&builder.build())).await;
        let failure = failure.unwrap_err();
        assert_eq!(
            (failure.reason(), failure.retry_after(), took),
            (StopReason::DeadlineExceeded, Some(secs(60)), ms(0))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_local_pushback_is_capped() {
    assert_eq!(
        delays(Policy::builder(), Verdict::refused().after(secs(60))).await,
        [secs(30); 2]
    );
}

#[tokio::test(start_paused = true)]
async fn the_default_bounds_are_ten_and_thirty_seconds() {
    let dependency = Dependency::always(hang());
    let (_, took) = timed(dependency.call(&exact().build())).await;
    assert_eq!(
        (dependency.arrivals(), took),
        (vec![0, 10_100, 20_300], secs(30))
    );
    let failure = dependency
        .call(
            &exact()
                .attempts(1)
                .attempt_timeout(secs(10))
                .name("stock")
                .build(),
        )
        .await
        .unwrap_err();
    let error = failure.library_error().unwrap();
    assert_eq!(
        (error.kind(), error.may_have_run()),
        (ErrorKind::AttemptTimeout, true)
    );
    assert_eq!(
        error.to_string(),
        "stock: the attempt timed out after 10s (set by `attempt_timeout`)"
    );
}

#[tokio::test(start_paused = true)]
async fn setting_one_bound_removes_the_other() {
    let slow = Dependency::always(after(40_000, Verdict::OK));
    assert_eq!(
        slow.call(&exact().deadline(secs(300)).build())
            .await
            .unwrap(),
        1
    );
    assert_eq!(
        slow.call(&exact().attempt_timeout(secs(60)).build())
            .await
            .unwrap(),
        2
    );
}

#[tokio::test(start_paused = true)]
async fn the_longest_duration_works_everywhere() {
    const MAX: Duration = Duration::MAX;
    let breaker = opens_after(2)
        .break_for(MAX)
        .max_break(MAX)
        .slow_call(MAX)
        .window(MAX);
    let longest = Policy::builder()
        .attempts(u32::MAX)
        .deadline(MAX)
        .attempt_timeout(MAX)
        .backoff(
            EXACT
                .transient_base(MAX)
                .throttled_base(MAX)
                .max_delay(MAX)
                .factor(f64::MAX),
        )
        .budget(Budget::new().min_per_second(f64::MAX).burst(u32::MAX))
        .hedge(
            Hedge::new()
                .min_delay(MAX)
                .window(MAX)
                .max_concurrent(u32::MAX),
        )
        .ceiling(Ceiling::new().floor(MAX).window(MAX).multiple(f64::MAX))
        .breaker(breaker)
        .build();
    assert_eq!(
        Dependency::always(after(1, Verdict::OK))
            .calls(&longest, 30)
            .await,
        30
    );
    for verdict in [
        Verdict::refused().after(MAX),
        Verdict::throttled().after(MAX),
        Verdict::TRANSIENT,
        Verdict::TRANSIENT,
    ] {
        let failure = Dependency::always(verdict)
            .call(&longest)
            .await
            .unwrap_err();
        assert_eq!(
            (failure.reason(), failure.retry_after()),
            (StopReason::DeadlineExceeded, verdict.retry_after())
        );
    }
    let failure = Dependency::always(Verdict::OK)
        .call(&longest)
        .await
        .unwrap_err();
    assert_eq!(failure.retry_after(), Some(MAX));
    assert_eq!(
        failure.to_string(),
        "default: the circuit breaker is open; retry after a very long time"
    );
}

#[tokio::test(start_paused = true)]
async fn a_body_that_never_stops_working_still_times_out() {
    let policy = exact().attempts(1).attempt_timeout(ms(5)).build();
    let busy = || async {
        tokio::spawn(tokio::time::advance(ms(5)));
        for _ in 0..1_000_000 {
            tokio::task::coop::consume_budget().await;
        }
        std::io::Result::Ok(())
    };
    let failure = policy.run(busy).await.unwrap_err();
    assert_eq!(
        failure.library_error().unwrap().kind(),
        ErrorKind::AttemptTimeout
    );
}
