//! The attempt timeout that follows the measured latency.

use std::time::Duration;

use nresilience::{BreakerState, Budget, Ceiling, PolicyBuilder, Verdict};
use nresilience_tests::{Dependency, after, exact, hang, ms, opens_after, timed};

use crate::hedge::warm;

fn with_ceiling() -> PolicyBuilder {
    exact().ceiling(Ceiling::new())
}

#[tokio::test(start_paused = true)]
async fn it_is_a_multiple_of_the_quantile_above_a_floor() {
    let policy = with_ceiling().build();
    let usual = Dependency::always(after(128, Verdict::OK));
    usual.calls(&policy, 19).await;
    assert_eq!(policy.status().ceiling(), None);
    usual.calls(&policy, 1).await;
    assert_eq!(policy.status().ceiling().unwrap().as_micros(), 3 * 131_072);
    assert_eq!(
        warm(with_ceiling()).await.0.status().ceiling(),
        Some(ms(50))
    );
}

#[tokio::test(start_paused = true)]
async fn a_stuck_attempt_is_cut_and_retried_without_blame() {
    let (policy, timeline) = warm(with_ceiling().breaker(opens_after(1))).await;
    let dependency = Dependency::new([hang(), after(1, Verdict::OK)]);
    assert_eq!(dependency.call(&policy).await.unwrap(), 2);
    assert_eq!(dependency.arrivals(), [0, 150]);
    assert_eq!(
        timeline.take()[..2],
        ["0 attempt 1 transient", "0 retrying in 100ms"]
    );
    assert_eq!(policy.status().breaker(), Some(BreakerState::Closed));
}

#[tokio::test(start_paused = true)]
async fn it_never_turns_a_slow_success_into_a_failure() {
    let one_token = Budget::new().min_per_second(0.0).burst(1);
    for (builder, arrivals) in [
        (with_ceiling(), vec![0, 150, 400]),
        (with_ceiling().budget(one_token), vec![0, 150]),
        (with_ceiling().deadline(ms(140)), vec![0]),
        (with_ceiling().deadline(ms(140)).no_backoff(), vec![0]),
    ] {
        let (policy, _) = warm(builder).await;
        let slow = Dependency::always(after(120, Verdict::OK));
        let (result, took) = timed(slow.call(&policy)).await;
        assert_eq!(
            (result.unwrap(), took),
            (arrivals.len(), ms(arrivals.last().unwrap() + 120))
        );
        assert_eq!(slow.arrivals(), arrivals);
    }
}

#[tokio::test(start_paused = true)]
async fn it_leaves_unrepeatable_work_alone() {
    let ((outer, _), inner) = (
        warm(with_ceiling()).await,
        exact().repeatable(false).build(),
    );
    let slow = Dependency::always(after(900, Verdict::OK));
    assert_eq!(outer.run(|| slow.call(&inner)).await.unwrap(), 1);
}

#[tokio::test(start_paused = true)]
async fn latency_beyond_what_can_be_measured_cuts_nothing() {
    let policy = exact()
        .deadline(Duration::MAX)
        .ceiling(Ceiling::new().window(Duration::MAX))
        .build();
    let ten_hours = Dependency::always(after(36_000_000, Verdict::OK));
    assert_eq!(ten_hours.calls(&policy, 21).await, 21);
    assert_eq!(
        (ten_hours.requests(), policy.status().ceiling()),
        (21, Some(Duration::MAX))
    );
}
