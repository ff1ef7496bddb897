//! The breaker's default rule, its breaks and its recovery.

use futures_util::FutureExt;
use futures_util::future::join_all;
use nresilience::BreakerState::{self, Closed, HalfOpen, Isolated, Open, Recovering};
use nresilience::{Breaker, Policy, PolicyBuilder, Verdict};
use nresilience_tests::{
    Dependency, EXACT, Said, Step, Timeline, after, exact, ms, opens_after, secs,
};
use tokio::time::sleep;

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
async fn one_answer_in_twenty_keeps_it_closed() {
    for (failures, opened) in [(19, None), (20, Some(21))] {
        let cycle = [vec![Verdict::OK], vec![Verdict::TRANSIENT; failures]].concat();
        let steps = cycle
            .repeat(9)
            .into_iter()
            .map(|verdict| after(100, verdict));
        let policy = single(Breaker::new()).build();
        assert_eq!(
            calls_to_open(&policy, &Dependency::new(steps), 180).await,
            opened
        );
    }
}

#[tokio::test(start_paused = true)]
async fn failures_are_forgotten_after_a_quiet_half_minute() {
    for (quiet, calls) in [(29_899, 1), (29_900, 20)] {
        let policy = single(Breaker::new()).build();
        let failing = Dependency::always(after(100, Verdict::TRANSIENT));
        failing.calls(&policy, 19).await;
        sleep(ms(quiet)).await;
        assert_eq!(calls_to_open(&policy, &failing, 99).await, Some(calls));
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
    let default = opens_after(3);
    for (breaker, breaks) in [
        (default, [1, 2, 2, 2, 2, 1]),
        (default.break_for(secs(3)), [3, 6, 12, 24, 24, 3]),
        (default.max_break(secs(5)), [1, 2, 4, 5, 5, 1]),
        (
            default.break_for(secs(1)).max_break(secs(60)),
            [1, 2, 4, 8, 16, 1],
        ),
    ] {
        // The preset must write no bound of its own.
        let (policy, timeline) = Timeline::of(Policy::http().attempts(1).breaker(breaker));
        for _ in 0..5 {
            open_and_wait_out(&policy).await;
        }
        Dependency::always(Verdict::OK).calls(&policy, 1).await;
        assert_eq!(state(&policy), Closed);
        open_and_wait_out(&policy).await;
        let breaks = breaks.map(|seconds| format!("breaker opened {seconds}s"));
        assert_eq!(timeline.take_only("breaker opened"), breaks);
    }
}

/// Calls every 5 ms for a second, and gives when requests arrived.
pub(crate) async fn arrivals_in_a_second(policy: &Policy, step: impl Into<Step>) -> Vec<u64> {
    let dependency = &Dependency::always(step);
    join_all((0..200).map(|call| async move {
        sleep(ms(call * 5)).await;
        dependency.calls(policy, 1).await
    }))
    .await;
    dependency.arrivals()
}

#[tokio::test(start_paused = true)]
async fn a_break_ends_after_fifty_rejections_unless_its_length_is_written() {
    for (breaker, probes) in [
        (opens_after(1), &[250, 505, 760][..]),
        (opens_after(1).break_for(secs(1)), &[]),
        (opens_after(1).max_break(secs(2)), &[]),
    ] {
        let policy = Policy::http().attempts(1).breaker(breaker).build();
        Dependency::always(Verdict::TRANSIENT)
            .calls(&policy, 1)
            .await;
        assert_eq!(
            arrivals_in_a_second(&policy, Verdict::TRANSIENT).await,
            probes
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_waits_for_a_break_that_the_traffic_will_end_in_time() {
    let backoff = EXACT.transient_base(ms(400));
    for (busy, succeeds) in [(true, true), (false, false)] {
        let policy = single(opens_after(1)).attempts(2).backoff(backoff).build();
        // It fails a tenth of a second into a break of one second.
        let straggler = Dependency::new([after(100, Verdict::TRANSIENT), Verdict::OK.into()]);
        let others = async {
            drop(
                Dependency::always(Verdict::TRANSIENT)
                    .call(&policy)
                    .now_or_never(),
            );
            if busy {
                arrivals_in_a_second(&policy, Verdict::OK).await;
            }
        };
        let (result, ()) = tokio::join!(biased; straggler.call(&policy), others);
        assert_eq!(result.is_ok(), succeeds);
    }
}

#[tokio::test(start_paused = true)]
async fn it_closes_if_no_call_comes_for_thirty_seconds_after_a_break() {
    let (policy, timeline) = Timeline::of(single(opens_after(2)));
    open_and_wait_out(&policy).await;
    sleep(ms(29_999)).await;
    assert_eq!(state(&policy), HalfOpen);
    sleep(ms(1)).await;
    // No probe, so one failure does not reopen it.
    Dependency::always(Verdict::TRANSIENT)
        .calls(&policy, 1)
        .await;
    assert_eq!(
        timeline.take_only("breaker"),
        ["breaker opened 1s", "breaker closed"]
    );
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

pub(crate) fn paused_runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_result_from_an_earlier_state_is_ignored() {
    for late in [Verdict::OK, Verdict::TRANSIENT] {
        let (policy, timeline) = Timeline::of(single(opens_after(1)));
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
    healthy.calls(policy, 1).await;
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
async fn a_recovery_reopens_by_the_rule_that_opens_a_closed_breaker() {
    let policy = single(opens_after(3).break_for(secs(40)).recovery(true)).build();
    open_and_wait_out(&policy).await;
    Dependency::always(Verdict::OK).calls(&policy, 1).await;
    let failing = Dependency::always(Verdict::TRANSIENT);
    calls_to_open(&policy, &failing, 99).await.unwrap();
    assert_eq!(
        (failing.requests(), policy.status().break_left()),
        (3, Some(secs(80)))
    );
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
