//! The `"batch"` and `"forever"` presets, `reset_after`, `max_pushback` and `Backoff::delays`.

use std::time::Duration;

use futures_util::future::join_all;
use nresilience::StopReason::*;
use nresilience::{Backoff, Budget, Failure, Policy, PolicyBuilder, Verdict, resilient};
use nresilience_tests::{Dependency, EXACT, Said, after, exact, hang, ms, secs, timed};

use crate::ending;

const DOWN: Verdict = Verdict::TRANSIENT;

/// The seconds at which attempts that hang start, and at which the call ends.
async fn hanging(policy: PolicyBuilder) -> (Vec<u64>, u64) {
    let (policy, dependency) = (
        policy.attempts(3).no_backoff().build(),
        Dependency::always(hang()),
    );
    let (_, took) = timed(dependency.call(&policy)).await;
    let starts = dependency.arrivals().into_iter().map(|at| at / 1000);
    (starts.collect(), took.as_secs())
}

#[tokio::test(start_paused = true)]
async fn writing_one_bound_of_a_batch_keeps_the_other() {
    let batch = Policy::batch();
    assert_eq!(hanging(batch).await, (vec![0, 60, 120], 3600));
    assert_eq!(
        hanging(batch.deadline(secs(500))).await,
        (vec![0, 60, 120], 500)
    );
    let (slow, slower) = (
        batch.attempt_timeout(secs(2000)),
        batch.attempt_timeout(secs(7200)),
    );
    assert_eq!(hanging(slow).await, (vec![0, 2000], 3600));
    assert_eq!(hanging(slower).await, (vec![0], 7200));
}

#[tokio::test(start_paused = true)]
async fn forever_has_only_the_bounds_that_are_written() {
    let forever = Policy::forever();
    assert_eq!(hanging(forever.deadline(secs(50))).await, (vec![0], 50));
    assert_eq!(
        hanging(forever.attempt_timeout(secs(50))).await,
        (vec![0, 50, 100], 150)
    );
    let slow = Dependency::always(after(86_400_000, Verdict::OK));
    assert_eq!(slow.call(&forever.build()).await.unwrap(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_attribute_names_them_and_overrides_a_shared_one() {
    static BATCH: Policy = Policy::batch().build();
    #[resilient(policy = "forever")]
    async fn persist(dependency: &Dependency) -> Result<usize, Failure<Said>> {
        Ok(dependency.request().await?)
    }
    #[resilient(policy = BATCH, deadline = "90s", on_rejection = "fail", backoff = false)]
    async fn hurry(dependency: &Dependency) -> Result<usize, Failure<Said>> {
        Ok(dependency.request().await?)
    }
    let late = Dependency::new([[DOWN; 1000].as_slice(), &[Verdict::OK]].concat());
    assert_eq!(persist(&late).await.unwrap(), 1001);
    let hung = Dependency::always(hang());
    assert_eq!(ending(hurry(&hung).await), (DeadlineExceeded, None, 2));
    assert_eq!(hung.arrivals(), [0, 60_000]);
}

#[tokio::test(start_paused = true)]
async fn a_permanent_error_ends_both() {
    for policy in [Policy::batch(), Policy::forever()] {
        let dependency = Dependency::new([DOWN, Verdict::PERMANENT]);
        assert_eq!(
            ending(dependency.call(&policy.build()).await),
            (Permanent, None, 2)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_long_attempt_restarts_the_count_and_the_backoff() {
    let policy = exact()
        .deadline(Duration::MAX)
        .reset_after(secs(60))
        .build();
    let [short, long] = [after(0, DOWN), after(60_000, DOWN)];
    let dependency = Dependency::new([short, short, long, short, after(59_999, DOWN)]);
    assert_eq!(
        ending(dependency.call(&policy).await),
        (AttemptsExhausted, None, 5)
    );
    assert_eq!(dependency.arrivals(), [0, 100, 300, 60_400, 60_600]);
}

#[tokio::test(start_paused = true)]
async fn a_pushback_above_the_maximum_ends_the_call_at_once() {
    let policy = exact().max_pushback(secs(5)).build();
    let throttle = |seconds| Verdict::throttled().after(secs(seconds));
    let dependency = Dependency::new([throttle(5), throttle(6)]);
    let (result, took) = timed(dependency.call(&policy)).await;
    let failure = result.unwrap_err();
    assert_eq!(
        (failure.reason(), failure.retry_after(), took),
        (PushbackTooLong, Some(secs(6)), secs(5))
    );
    let refused = Dependency::always(Verdict::refused().after(secs(6)));
    assert_eq!(
        ending(refused.call(&policy).await),
        (PushbackTooLong, None, 1)
    );
}

#[tokio::test(start_paused = true)]
async fn with_no_deadline_the_maximum_or_a_wait_lifts_the_five_minutes() {
    let unbounded = exact().deadline(Duration::MAX);
    for policy in [unbounded.max_pushback(secs(900)), Policy::forever()] {
        let dependency = Dependency::new([Verdict::throttled().after(secs(900)), Verdict::OK]);
        assert_eq!(dependency.call(&policy.build()).await.unwrap(), 2);
        assert_eq!(dependency.arrivals(), [0, 900_000]);
    }
}

#[tokio::test(start_paused = true)]
async fn short_pushbacks_use_up_only_attempts_that_are_written() {
    const BUSY: Verdict = Verdict::throttled().after(Duration::from_secs(1));
    static BATCH: Policy = Policy::batch().build();

    #[resilient(policy = "batch")]
    async fn preset(dependency: &Dependency) -> Result<usize, Failure<Said>> {
        Ok(dependency.request().await?)
    }

    #[resilient(policy = BATCH, attempts = 25)]
    async fn written(dependency: &Dependency) -> Result<usize, Failure<Said>> {
        Ok(dependency.request().await?)
    }

    let for_ten_minutes = || Dependency::new([BUSY; 600].into_iter().chain([Verdict::OK]));
    let (result, took) = timed(preset(&for_ten_minutes())).await;
    assert_eq!((result.unwrap(), took), (601, secs(600)));

    let dependency = for_ten_minutes();
    assert!(written(&dependency).await.is_err());
    assert_eq!(dependency.requests(), 25);

    let result = (for_ten_minutes().call(&Policy::batch().attempts(25).build())).await;
    assert_eq!(ending(result), (AttemptsExhausted, None, 25));

    let policy = Policy::batch().deadline(secs(100)).build();
    let result = for_ten_minutes().call(&policy).await;
    assert_eq!(ending(result), (DeadlineExceeded, None, 100));

    let in_turn = Dependency::new([BUSY, DOWN].repeat(30));
    let result = in_turn.call(&Policy::batch().build()).await;
    assert_eq!(ending(result), (AttemptsExhausted, None, 50));
}

#[tokio::test(start_paused = true)]
async fn a_call_that_waits_backs_off_after_a_pushback_of_zero() {
    let at_once = Verdict::throttled().after(Duration::ZERO);
    for preset in [Policy::forever(), Policy::batch()] {
        let dependency = Dependency::new([at_once, at_once, at_once, Verdict::OK]);
        let policy = preset.backoff(EXACT).build();
        assert_eq!(dependency.call(&policy).await.unwrap(), 4);
        assert_eq!(dependency.arrivals(), [0, 1000, 3000, 7000]);
    }
}

#[test]
fn the_delays_are_the_capped_and_jittered_curve() {
    let capped: Vec<_> = EXACT.max_delay(ms(500)).delays().take(5).collect();
    assert_eq!(capped, [100, 200, 400, 500, 500].map(ms));
    assert_eq!(EXACT.delays().nth(5000), Some(secs(30)));
    assert_eq!(
        EXACT.transient_base(secs(60)).delays().nth(3),
        Some(secs(60))
    );
    let late: Vec<_> = Backoff::new().delays().skip(20).take(100).collect();
    assert!(late.iter().all(|delay| *delay <= secs(30)) && late.iter().any(|it| *it != late[0]));
}

#[tokio::test(start_paused = true)]
async fn a_spawned_task_can_join_or_buffer_bare_calls() {
    use futures_util::{StreamExt, future, stream};

    static SLOTS: nresilience::Limiter = nresilience::Limiter::concurrency(2);
    async fn double(item: u32) -> Result<u32, Said> {
        Ok(2 * item)
    }
    let policy = Policy::batch().build();
    let task = tokio::spawn(async move {
        let calls = (0..3).map(|item| policy.run(move || double(item)).limit(&SLOTS));
        let joined = future::try_join_all(calls).await.unwrap();
        let calls = stream::iter(joined).map(|item| policy.run(move || double(item)));
        calls
            .buffered(2)
            .map(Result::unwrap)
            .collect::<Vec<_>>()
            .await
    });
    assert_eq!(task.await.unwrap(), [0, 4, 8]);
}

/// The seconds that 600 items take, all at once, if each fails so many times.
async fn seconds_of_a_batch(policy: PolicyBuilder, failures: usize) -> u64 {
    let policy = policy.no_breaker().no_backoff().build();
    let script = || vec![DOWN; failures].into_iter().chain([Verdict::OK]);
    let items: Vec<_> = (0..600).map(|_| Dependency::new(script())).collect();
    let (results, took) = timed(join_all(items.iter().map(|item| item.call(&policy)))).await;
    assert!(results.iter().all(Result::is_ok));
    took.as_secs()
}

#[tokio::test(start_paused = true)]
async fn a_batch_pays_only_for_the_retries_that_fail() {
    let batch = Policy::batch();
    assert_eq!(seconds_of_a_batch(batch, 1).await, 0);
    // 600 tokens, less 100 to begin with and 30 from successes, at 10 a second.
    let paid_for = 47..=60;
    assert!(paid_for.contains(&seconds_of_a_batch(batch, 2).await));

    let floor = batch.budget(Budget::new().min_per_second(10.0));
    assert_eq!(seconds_of_a_batch(floor, 1).await, 0);
    let written = batch.budget(Budget::new().fraction(0.05));
    assert!(paid_for.contains(&seconds_of_a_batch(written, 1).await));
    let sustained = |policy: PolicyBuilder| policy.build().explain().sustained_load();
    assert_eq!((sustained(batch), sustained(written)), (2.05, 1.05));
}
