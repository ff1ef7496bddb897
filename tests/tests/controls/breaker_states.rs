//! The moves between a breaker's states, and how they are reported.

use nresilience::BreakerState::{Closed, HalfOpen, Isolated, Open, Recovering};
use nresilience::Verdict;
use nresilience_tests::{Dependency, Timeline, after, opens_after};

use crate::breaker::{open_and_wait_out, single, state};

#[test]
fn each_state_is_shown_in_snake_case() {
    assert_eq!(
        [Closed, Open, HalfOpen, Recovering, Isolated].map(|state| state.to_string()),
        ["closed", "open", "half_open", "recovering", "isolated"]
    );
}

#[tokio::test(start_paused = true)]
async fn isolating_and_resetting_are_reported_only_when_they_change_something() {
    let (policy, timeline) = Timeline::of(single(opens_after(1)));
    let events = [false, true, true, false, false].map(|isolate| {
        match isolate {
            true => policy.isolate().unwrap(),
            false => policy.reset().unwrap(),
        }
        timeline.take_only("breaker").len()
    });
    assert_eq!(events, [0, 1, 0, 1, 0]);
}

#[tokio::test(start_paused = true)]
async fn an_attempt_that_outlasts_the_recovery_closes_the_breaker() {
    for (latency, verdict, expected, event) in [
        (999, Verdict::TRANSIENT, Open, "breaker opened 2s"),
        (1000, Verdict::TRANSIENT, Closed, "breaker closed"),
        (1000, Verdict::OK, Closed, "breaker closed"),
    ] {
        let (policy, timeline) = Timeline::of(single(opens_after(1).recovery(true)));
        open_and_wait_out(&policy).await;
        Dependency::always(Verdict::OK).calls(&policy, 1).await;
        timeline.take();
        Dependency::always(after(latency, verdict))
            .calls(&policy, 1)
            .await;
        assert_eq!(timeline.take_only("breaker"), [event]);
        assert_eq!(state(&policy), expected);
    }
}
