//! A backoff whose transient base follows the median latency.

use std::io;
use std::time::Duration;

use nresilience::{Backoff, Policy, StopReason, Verdict, resilient};
use nresilience_tests::{Dependency, EXACT, after, exact, ms, secs};
use tokio::time::sleep;

const TWICE: Backoff = EXACT.latency_multiple(2.0);

/// The estimate is the top of a bucket. 32 ms is in that which ends at 32.768 ms.
const TWICE_32_MS: Duration = Duration::from_micros(65_536);

async fn learn(policy: &Policy, latency: u64, calls: usize) {
    let dependency = Dependency::always(after(latency, Verdict::OK));
    assert_eq!(dependency.calls(policy, calls).await, calls);
}

async fn arrivals_when(verdict: Verdict, policy: &Policy) -> Vec<u64> {
    let dependency = Dependency::always(verdict);
    dependency.call(policy).await.unwrap_err();
    dependency.arrivals()
}

#[tokio::test(start_paused = true)]
async fn the_written_base_holds_until_twenty_attempts_have_succeeded() {
    let policy = exact().backoff(TWICE).build();
    learn(&policy, 32, 19).await;
    assert_eq!(
        arrivals_when(Verdict::TRANSIENT, &policy).await,
        [0, 100, 300]
    );
    learn(&policy, 32, 1).await;
    assert_eq!(policy.status().transient_base(), Some(TWICE_32_MS));
    assert_eq!(
        arrivals_when(Verdict::TRANSIENT, &policy).await,
        [0, 66, 198]
    );
}

#[tokio::test(start_paused = true)]
async fn it_stays_within_a_factor_of_ten_and_under_max_delay() {
    for (backoff, latency, expected) in [
        (TWICE, 1, [0, 10, 30]),
        (TWICE, 4000, [0, 1000, 3000]),
        (TWICE.transient_base(ms(20)), 4000, [0, 200, 600]),
        (TWICE.max_delay(ms(1500)), 4000, [0, 1000, 2500]),
    ] {
        let policy = exact().backoff(backoff).build();
        learn(&policy, latency, 20).await;
        assert_eq!(arrivals_when(Verdict::TRANSIENT, &policy).await, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn throttles_and_pushbacks_keep_their_own_delays() {
    let policy = exact().backoff(TWICE).build();
    learn(&policy, 32, 20).await;
    assert_eq!(
        arrivals_when(Verdict::throttled(), &policy).await,
        [0, 1000, 3000]
    );
    let pushback = Verdict::TRANSIENT.after(ms(700));
    assert_eq!(arrivals_when(pushback, &policy).await, [0, 700, 1400]);
}

#[tokio::test(start_paused = true)]
async fn failures_teach_it_nothing_and_it_forgets_after_five_minutes() {
    let policy = exact().attempts(1).backoff(TWICE).build();
    learn(&policy, 32, 20).await;
    Dependency::always(after(900, Verdict::TRANSIENT))
        .calls(&policy, 50)
        .await;
    assert_eq!(policy.status().transient_base(), Some(TWICE_32_MS));
    sleep(secs(300)).await;
    assert_eq!(policy.status().transient_base(), Some(ms(100)));
    assert_eq!(exact().build().status().transient_base(), None);
}

#[tokio::test(start_paused = true)]
async fn each_key_has_its_own_median() {
    let policy = exact().attempts(2).backoff(TWICE).build();
    for (key, latency, retry) in [("near", 1, 10), ("far", 32, 66)] {
        let script = [
            vec![after(latency, Verdict::OK); 20],
            vec![Verdict::TRANSIENT.into()],
        ];
        let dependency = Dependency::new(script.concat());
        for _ in 0..21 {
            let _ = policy.run(|| dependency.request()).key(key).await;
        }
        let arrivals = dependency.arrivals();
        assert_eq!(arrivals[21] - arrivals[20], retry, "{key}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_attribute_can_ask_for_it_over_a_policy_that_measures_nothing() {
    static SHARED: Policy = exact().build();

    #[resilient(policy = SHARED, backoff(latency_multiple = 2))]
    async fn fetch(dependency: &Dependency) -> io::Result<usize> {
        (dependency.request().await).or(Err(io::ErrorKind::ConnectionReset.into()))
    }

    let healthy = Dependency::always(after(32, Verdict::OK));
    for _ in 0..20 {
        fetch(&healthy).await.unwrap();
    }
    let down = Dependency::always(Verdict::TRANSIENT);
    fetch(&down).await.unwrap_err();
    assert_eq!(down.arrivals(), [0, 66, 198]);
    assert_eq!(
        arrivals_when(Verdict::TRANSIENT, &SHARED).await,
        [0, 100, 300]
    );
}

#[tokio::test(start_paused = true)]
async fn no_retry_starts_unless_a_usual_attempt_fits_the_deadline() {
    let policy = exact()
        .deadline(ms(1500))
        .backoff(TWICE.latency_multiple(0.1))
        .build();
    learn(&policy, 1000, 20).await;
    let dependency = Dependency::always(after(500, Verdict::TRANSIENT));
    let failure = dependency.call(&policy).await.unwrap_err();
    assert_eq!(
        (failure.reason(), dependency.requests()),
        (StopReason::DeadlineExceeded, 1)
    );
}

#[test]
fn explain_allows_for_the_longest_base() {
    let policy = exact().attempt_timeout(secs(1)).backoff(TWICE).build();
    let text = policy.explain().to_string();
    assert!(text.contains("attempt 2: waits up to 1s, then"), "{text}");
}

#[tokio::test(start_paused = true)]
async fn the_status_gives_the_delay_that_max_delay_leaves() {
    let policy = exact().backoff(TWICE.max_delay(ms(200))).build();
    learn(&policy, 500, 20).await;
    assert_eq!(policy.status().transient_base(), Some(ms(200)));
    assert_eq!(
        arrivals_when(Verdict::TRANSIENT, &policy).await,
        [0, 200, 400]
    );
}
