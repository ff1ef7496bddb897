//! The breaker's default rule, its breaks and its probes.

use std::panic::AssertUnwindSafe;
use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use nresilience::BreakerState::{self, Closed, HalfOpen, Isolated, Open, Recovering};
use nresilience::{Breaker, Policy, PolicyBuilder, StopReason, Verdict};
use nresilience_tests::{Dependency, Said, Timeline, after, exact, hang, ms, opens_after, secs};
use tokio::time::{sleep, timeout};

pub(crate) fn state(policy: &Policy) -> BreakerState {
    policy.status().breaker().unwrap()
}

pub(crate) fn single(breaker: Breaker) -> PolicyBuilder {
    exact().attempts(1).breaker(breaker)
}

/// Calls until the breaker opens, and gives how many that took.
pub(crate) async fn calls_to_open(
    policy: &Policy,
    dependency: &Dependency,
    at_most: usize,
) -> Option<usize> {
    for call in 1..=at_most {
        dependency.calls(policy, 1).await;
        if state(policy) == Open {
            return Some(call);
        }
    }
    None
}

pub(crate) async fn open_and_wait_out(policy: &Policy) {
    calls_to_open(policy, &Dependency::always(Verdict::TRANSIENT), 99)
        .await
        .unwrap();
    sleep(policy.status().break_left().unwrap()).await;
}

#[tokio::test(start_paused = true)]
async fn the_default_rule_needs_a_second_and_twenty_attempts() {
    for (latency, calls) in [(10, 101), (500, 20)] {
        let failing = Dependency::always(after(latency, Verdict::TRANSIENT));
        assert_eq!(
            calls_to_open(&single(Breaker::new()).build(), &failing, 999).await,
            Some(calls)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_default_rule_needs_three_quarters_and_the_last_five() {
    for (failures, successes, opens) in
        [(4, 1, false), (5, 5, false), (14, 6, false), (15, 5, true)]
    {
        let cycle = [
            vec![Verdict::OK; successes],
            vec![Verdict::TRANSIENT; failures],
        ]
        .concat();
        let dependency = Dependency::new(
            cycle
                .repeat(20)
                .into_iter()
                .map(|verdict| after(100, verdict)),
        );
        let opened = calls_to_open(
            &single(Breaker::new()).build(),
            &dependency,
            20 * cycle.len(),
        )
        .await;
        assert_eq!(opened.is_some(), opens, "{failures} of {}", cycle.len());
    }
}

#[tokio::test(start_paused = true)]
async fn a_reset_connection_that_fails_a_hundred_calls_does_not_open_it() {
    let policy = single(Breaker::new()).build();
    for _ in 0..3 {
        Dependency::always(Verdict::TRANSIENT)
            .calls(&policy, 100)
            .await;
        assert_eq!(
            Dependency::always(after(20, Verdict::OK))
                .calls(&policy, 100)
                .await,
            100
        );
    }
}

#[tokio::test(start_paused = true)]
async fn partial_failure_loses_no_call_to_the_breaker() {
    fastrand::seed(2);
    let (policy, timeline) = Timeline::of(Policy::http());
    let policy = &policy;
    join_all((0..6000).map(|call| async move {
        sleep(ms(call * 5)).await;
        let flaky = || async {
            sleep(ms(20)).await;
            if fastrand::f64() < 0.3 {
                Err(Said(0, Verdict::TRANSIENT))
            } else {
                Ok(())
            }
        };
        policy.run(flaky).await
    }))
    .await;
    assert_eq!(timeline.take_only("breaker"), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn breaks_double_up_to_the_longest_and_start_again_after_closing() {
    let (policy, timeline) = Timeline::of(single(opens_after(3)));
    assert_eq!(
        calls_to_open(&policy, &Dependency::always(Verdict::TRANSIENT), 9).await,
        Some(3)
    );
    sleep(secs(1)).await;
    for _ in 0..4 {
        open_and_wait_out(&policy).await;
    }
    let healthy = Dependency::always(Verdict::OK);
    assert_eq!(
        (healthy.calls(&policy, 1).await, state(&policy)),
        (1, HalfOpen)
    );
    assert_eq!(
        (healthy.calls(&policy, 1).await, state(&policy)),
        (1, Closed)
    );
    open_and_wait_out(&policy).await;
    let breaks = [1, 2, 4, 8, 8, 1].map(|seconds| format!("breaker opened {seconds}s"));
    assert_eq!(timeline.take_only("breaker opened"), breaks);
}

#[tokio::test(start_paused = true)]
async fn a_break_is_jittered_once_between_half_and_whole() {
    fastrand::seed(3);
    let mut breaks = Vec::new();
    for _ in 0..100 {
        let policy = single(Breaker::new().consecutive_failures(1).break_for(secs(60))).build();
        Dependency::always(Verdict::TRANSIENT)
            .calls(&policy, 1)
            .await;
        breaks.push(policy.status().break_left().unwrap());
        assert_eq!(policy.status().break_left().as_ref(), breaks.last());
    }
    breaks.sort();
    assert!(
        (secs(30)..secs(32)).contains(&breaks[0]) && (secs(58)..=secs(60)).contains(&breaks[99])
    );
}

#[tokio::test(start_paused = true)]
async fn the_probe_slot_comes_back_however_the_probe_ends() {
    let policy = single(opens_after(1)).build();
    open_and_wait_out(&policy).await;
    let reaches = async |dependency: Dependency| {
        drop(timeout(secs(1), dependency.call(&policy)).await);
        assert_eq!((dependency.requests(), state(&policy)), (1, HalfOpen));
    };
    for step in [
        Verdict::PERMANENT.into(),
        Verdict::refused().into(),
        Verdict::throttled().into(),
        hang(),
    ] {
        reaches(Dependency::always(step)).await;
    }
    let panics =
        policy.run(|| async { std::panic::resume_unwind(Box::new(())) as Result<(), Said> });
    AssertUnwindSafe(panics).catch_unwind().await.unwrap_err();
    reaches(Dependency::always(Verdict::PERMANENT)).await;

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
    let policy = single(opens_after(1)).deadline(Duration::MAX).build();
    open_and_wait_out(&policy).await;
    let (stuck, healthy) = (Dependency::always(hang()), Dependency::always(Verdict::OK));
    let mut probe = Box::pin(stuck.call(&policy));
    assert!(probe.as_mut().now_or_never().is_none());
    // Each rejection takes 100 ms, and another probe may start after a minute.
    assert_eq!(healthy.calls(&policy, 602).await, 2);
    assert_eq!(state(&policy), Closed);
}

#[tokio::test(start_paused = true)]
async fn only_so_many_probes_run_at_once() {
    let policy = single(opens_after(1).probes(3).probe_successes(3)).build();
    open_and_wait_out(&policy).await;
    let dependency = Dependency::always(after(10, Verdict::OK));
    let results = join_all((0..9).map(|_| dependency.call(&policy))).await;
    assert_eq!((dependency.requests(), state(&policy)), (3, Closed));
    assert_eq!(
        results[3].as_ref().unwrap_err().reason(),
        StopReason::DependencyUnavailable
    );
}

pub(crate) fn paused_runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap()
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

#[tokio::test(start_paused = true)]
async fn a_result_from_an_earlier_state_is_ignored() {
    for late in [Verdict::OK, Verdict::TRANSIENT] {
        let (policy, timeline) = Timeline::of(single(opens_after(1).probe_successes(1)));
        let straggler = Dependency::always(after(1500, late));
        let probe = async {
            open_and_wait_out(&policy).await;
            Dependency::always(after(1000, Verdict::OK))
                .call(&policy)
                .await
                .unwrap();
        };
        tokio::join!(straggler.calls(&policy, 1), probe);
        let mut lines = timeline.take();
        lines.retain(|line| line.contains("breaker"));
        assert_eq!(
            lines,
            [
                "0 breaker opened 1s",
                "1000 breaker half-opened",
                "2000 breaker closed"
            ]
        );
    }
}

#[tokio::test(start_paused = true)]
async fn recovery_admits_a_growing_evenly_spaced_share() {
    let (policy, timeline) =
        Timeline::of(single(opens_after(1).break_for(secs(40)).recovery(true)));
    open_and_wait_out(&policy).await;
    let (policy, healthy) = (&policy, &Dependency::always(Verdict::OK));
    healthy.calls(policy, 2).await;
    assert_eq!(state(policy), Recovering);
    let admitted = join_all((0..1100).map(|call| async move {
        sleep(ms(call * 10)).await;
        healthy.calls(policy, 1).await
    }))
    .await;
    let each_second: Vec<usize> = admitted
        .chunks(100)
        .map(|second| second.iter().sum())
        .collect();
    assert_eq!(each_second, [10, 19, 29, 38, 47, 58, 66, 76, 86, 95, 100]);
    assert!(admitted[..400].windows(2).all(|pair| pair != [1, 1]));
    assert_eq!(
        timeline.take_only("breaker"),
        [
            "breaker opened 40s",
            "breaker half-opened",
            "breaker recovering 10s",
            "breaker closed"
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_failure_in_recovery_reopens() {
    let policy = single(opens_after(5).recovery(true)).build();
    open_and_wait_out(&policy).await;
    Dependency::new([Verdict::OK, Verdict::OK, Verdict::TRANSIENT])
        .calls(&policy, 3)
        .await;
    assert_eq!(policy.status().break_left(), Some(secs(2)));
}

#[tokio::test(start_paused = true)]
async fn an_isolated_breaker_stays_open_until_it_is_reset() {
    let (policy, healthy) = (
        single(opens_after(2)).build(),
        Dependency::always(Verdict::OK),
    );
    Dependency::always(Verdict::TRANSIENT)
        .calls(&policy, 1)
        .await;
    policy.isolate().unwrap();
    sleep(secs(86_400)).await;
    let failure = healthy.call(&policy).await.unwrap_err();
    assert_eq!((state(&policy), failure.retry_after()), (Isolated, None));
    policy.reset().unwrap();
    assert_eq!(
        calls_to_open(&policy, &Dependency::always(Verdict::TRANSIENT), 9).await,
        Some(2)
    );
    let refusal = Policy::builder().build().isolate().unwrap_err();
    assert_eq!(
        refusal.to_string(),
        r#"the policy "default" has no breaker"#
    );
}

#[tokio::test(start_paused = true)]
async fn policies_can_share_one() {
    static READS: Policy = exact().attempts(1).breaker(opens_after(2)).build();
    static WRITES: Policy = exact().attempts(1).breaker_of(&READS).build();
    let failing = Dependency::always(Verdict::TRANSIENT);
    failing.calls(&READS, 1).await;
    failing.calls(&WRITES, 1).await;
    assert_eq!((state(&READS), state(&WRITES)), (Open, Open));
    WRITES.reset().unwrap();
    assert_eq!(state(&READS), Closed);
}

#[test]
fn a_static_survives_a_clock_that_runs_backwards() {
    static POLICY: Policy = exact().breaker(opens_after(3)).build();
    paused_runtime().block_on(async {
        sleep(secs(86_400)).await;
        Dependency::always(Verdict::TRANSIENT)
            .calls(&POLICY, 1)
            .await;
    });
    paused_runtime().block_on(async {
        let status = POLICY.status();
        assert_eq!(
            (status.break_left(), status.budget_tokens().map(f64::floor)),
            (Some(secs(1)), Some(28.0))
        );
        sleep(secs(1)).await;
        assert_eq!(POLICY.status().budget_tokens(), Some(30.0));
        assert_eq!(Dependency::always(Verdict::OK).calls(&POLICY, 2).await, 2);
    });
}
