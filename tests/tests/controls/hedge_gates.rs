//! How near the breaker, and how seldom winning, hedges must be to be held back.

use nresilience::{Breaker, Verdict};
use nresilience_tests::{Dependency, after, hang, opens_after, secs};
use tokio::time::sleep;

use crate::hedge::{AT_50_MS, events_of_slow_call, hedged, warm};

#[tokio::test(start_paused = true)]
async fn each_rule_of_the_breaker_has_its_halfway() {
    // Half of three quarters of 20 attempts, and half of 4% of 205.
    for (breaker, halfway) in [
        (Breaker::new(), 8),
        (opens_after(99).failure_ratio(0.04), 5),
    ] {
        for (failures, event) in [
            (halfway - 1, "hedge started 2"),
            (halfway, "hedge suppressed Breaker"),
        ] {
            let (policy, timeline) = warm(hedged().attempts(9).no_backoff().breaker(breaker)).await;
            let script = [vec![Verdict::TRANSIENT; failures], vec![Verdict::PERMANENT]].concat();
            Dependency::new(script).calls(&policy, 1).await;
            assert_eq!(events_of_slow_call(&policy, &timeline).await[0], event);
        }
    }
}

/// The hedges that start in each minute, given how many are due and how many of those would win.
async fn started_each_minute(minutes: &[(usize, usize)]) -> Vec<usize> {
    let (policy, timeline) = warm(hedged().no_budget().hedge(AT_50_MS.quantile(0.5))).await;
    let mut started = Vec::new();
    for &(due, winning) in minutes {
        let calls = async {
            for call in 0..due {
                let hedge = if call < winning {
                    after(1, Verdict::OK)
                } else {
                    hang()
                };
                Dependency::new([after(100, Verdict::OK), hedge])
                    .calls(&policy, 1)
                    .await;
                Dependency::always(Verdict::OK).calls(&policy, 2).await;
            }
        };
        tokio::join!(calls, sleep(secs(60)));
        started.push(timeline.take_only("hedge started").len());
    }
    started
}

#[tokio::test(start_paused = true)]
async fn one_win_in_twenty_is_enough_and_fewer_hedges_prove_nothing() {
    assert_eq!(
        started_each_minute(&[(20, 1), (21, 1), (20, 0)]).await,
        [20, 21, 10]
    );
    assert_eq!(
        started_each_minute(&[(10, 0), (10, 0), (20, 0)]).await,
        [10, 10, 10]
    );
}

#[tokio::test(start_paused = true)]
async fn one_due_hedge_in_sixteen_always_starts() {
    assert_eq!(
        started_each_minute(&[(320, 0); 6]).await,
        [320, 160, 80, 40, 20, 20]
    );
}
