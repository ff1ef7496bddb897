//! The concurrency limit that follows the latency.

use std::cell::Cell;

use futures_util::future::join_all;
use nresilience::{BreakerState, Limiter, Policy, Verdict};
use nresilience_tests::{Dependency, Said, Timeline, after, exact, hang, ms, secs};
use tokio::time::{Instant, sleep};

/// One round: as many calls at once as the limit allows. Gives the limit after it.
async fn round(limiter: &Limiter, dependency: &Dependency) -> u32 {
    let policy = exact().attempts(1).attempt_timeout(ms(10_000)).build();
    join_all((0..limiter.limit()).map(|_| policy.run(|| dependency.request()).limit(limiter)))
        .await;
    limiter.limit()
}

#[tokio::test(start_paused = true)]
async fn it_rises_by_one_when_reached_and_falls_by_a_tenth_when_slow() {
    let limiter = Limiter::adaptive();
    let (quick, slow) = (
        Dependency::always(after(10, Verdict::OK)),
        Dependency::always(after(25, Verdict::OK)),
    );
    let policy = exact().build();
    for _ in 0..100 {
        policy
            .run(|| quick.request())
            .limit(&limiter)
            .await
            .unwrap();
    }
    assert_eq!(limiter.limit(), 20);
    assert_eq!(
        [round(&limiter, &quick).await, round(&limiter, &quick).await],
        [21, 22]
    );
    assert_eq!(
        [
            round(&limiter, &slow).await,
            round(&limiter, &Dependency::always(hang())).await
        ],
        [19, 17]
    );
    // A quick failure says nothing about load.
    assert_eq!(
        round(&limiter, &Dependency::always(after(1, Verdict::TRANSIENT))).await,
        17
    );
    for _ in 0..20 {
        round(&limiter, &Dependency::always(hang())).await;
    }
    assert_eq!(limiter.limit(), 4);
    for _ in 0..200 {
        round(&limiter, &quick).await;
    }
    assert_eq!(limiter.limit(), 200);
}

/// The limits after `count` rounds in which each call takes `millis(limit)`.
async fn rounds(limiter: &Limiter, count: usize, millis: fn(u64) -> u64) -> Vec<u32> {
    let mut limits = Vec::new();
    for _ in 0..count {
        let latency = millis(limiter.limit().into());
        limits.push(round(limiter, &Dependency::always(after(latency, Verdict::OK))).await);
    }
    limits
}

#[tokio::test(start_paused = true)]
async fn it_stops_holding_back_when_that_does_not_help() {
    let limiter = Limiter::adaptive_between(4, 10);
    rounds(&limiter, 50, |_| 10).await;
    let slow = rounds(&limiter, 9, |_| 80).await;
    assert_eq!(slow, [9, 8, 7, 6, 5, 4, 8, 10, 10]);
    // Timeouts still lower it, and at the least limit they teach it nothing.
    for _ in 0..10 {
        round(&limiter, &Dependency::always(hang())).await;
    }
    assert_eq!(limiter.limit(), 4);
    // Once the dependency is quick again, 30 ms is slow again.
    assert_eq!(rounds(&limiter, 2, |_| 10).await, [5, 6]);
    assert_eq!(rounds(&limiter, 1, |_| 30).await, [5]);
}

#[tokio::test(start_paused = true)]
async fn a_slowed_dependency_is_still_kept_from_queueing() {
    let limiter = Limiter::adaptive();
    rounds(&limiter, 180, |_| 10).await;
    // Ten workers that take 80 ms: latency has doubled at a limit of 20.
    let limits = rounds(&limiter, 200, |limit| 8 * limit.max(10)).await;
    assert!(limits.contains(&4));
    let settled = &limits[100..];
    assert!(
        settled.iter().all(|limit| (18..=21).contains(limit)),
        "{limits:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn it_follows_a_capacity_that_drops_and_comes_back() {
    fastrand::seed(11);
    let (limiter, (policy, timeline)) = (Limiter::adaptive(), Timeline::of(Policy::http()));
    let (capacity, in_flight, done) = (Cell::new(100.0), Cell::new(0.0), Cell::new(false));
    // Beyond its capacity the dependency shares itself out, and everyone waits longer.
    let request = || async {
        in_flight.set(in_flight.get() + 1.0);
        let slowdown = f64::max(1.0, in_flight.get() / capacity.get());
        sleep(ms(fastrand::u64(180..=220)).mul_f64(slowdown)).await;
        in_flight.set(in_flight.get() - 1.0);
        Ok::<_, Said>(())
    };
    let caller = || async {
        while !done.get() {
            drop(policy.run(request).limit(&limiter).await);
        }
    };
    let phases = async {
        let mut ranges = Vec::new();
        for phase in [100.0, 20.0, 100.0] {
            capacity.set(phase);
            sleep(secs(40)).await;
            let (settled, mut limits) = (Instant::now(), Vec::new());
            while settled.elapsed() < secs(10) {
                limits.push(limiter.limit());
                sleep(ms(100)).await;
            }
            ranges.push((*limits.iter().min().unwrap(), *limits.iter().max().unwrap()));
        }
        done.set(true);
        ranges
    };
    let (ranges, _) = tokio::join!(phases, join_all((0..300).map(|_| caller())));
    println!("{ranges:?}");
    // It settles where latency has doubled, at about twice the capacity.
    assert!(ranges[0].0 >= 100 && ranges[2].0 >= 100, "{ranges:?}");
    assert!(ranges[1].0 >= 20 && ranges[1].1 <= 50, "{ranges:?}");
    let status = policy.status();
    assert_eq!(
        (status.breaker(), status.budget_tokens()),
        (Some(BreakerState::Closed), status.budget_capacity())
    );
    assert_eq!(timeline.take_only("breaker"), [""; 0]);
}

/// A limiter back at its most, 10, which learned 160 ms ago that calls now take 80 ms.
async fn slowed() -> Limiter {
    let limiter = Limiter::adaptive_between(4, 10);
    rounds(&limiter, 50, |_| 10).await;
    rounds(&limiter, 9, |_| 80).await;
    limiter
}

#[tokio::test(start_paused = true)]
async fn a_slower_pace_is_normal_from_half_of_it_to_double() {
    for (millis, limit) in [(39, 9), (40, 10), (160, 10), (161, 9)] {
        let dependency = Dependency::always(after(millis, Verdict::OK));
        assert_eq!(round(&slowed().await, &dependency).await, limit, "{millis}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_slower_pace_is_forgotten_after_five_minutes() {
    for (age, limit) in [(300_000, 9), (300_001, 10)] {
        let limiter = slowed().await;
        sleep(ms(age - 160 - 200)).await;
        assert_eq!(rounds(&limiter, 1, |_| 200).await, [limit], "{age}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_round_shows_the_pace_only_if_most_of_it_was_answered() {
    for (timeouts, limit) in [(2, 10), (3, 6)] {
        let limiter = Limiter::adaptive_between(6, 10);
        rounds(&limiter, 50, |_| 10).await;
        assert_eq!(rounds(&limiter, 4, |_| 80).await, [9, 8, 7, 6]);
        let script = [vec![hang(); timeouts], vec![after(80, Verdict::OK)]].concat();
        assert_eq!(round(&limiter, &Dependency::new(script)).await, limit);
    }
}
