//! What the advice does to a caller that hedges, writes, waits, fails over or has a breaker, on the paused clock.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use http::{Request, Response};
use nresilience::http::ResponseExt;
use nresilience::server::AmbientLayer;
use nresilience::{BreakerState, Hedge, Policy, Safeguard, Verdict};
use nresilience_tests::{Dependency, after, exact, opens_after, secs};
use tokio::time::sleep;
use tower::{Layer, ServiceExt, service_fn};

use crate::ms;

/// Sends a request to a service that answers `status` after a call under `policy`, whose
/// attempts take 40 ms to fail. The service runs in a task of its own, as if far away.
async fn request(policy: Policy, status: u16, count: &Arc<AtomicU32>) -> anyhow::Result<()> {
    let (policy, count) = (Arc::new(policy), count.clone());
    let handler = service_fn(move |_| {
        let (policy, count) = (policy.clone(), count.clone());
        async move {
            let body = || async {
                count.fetch_add(1, Ordering::Relaxed);
                sleep(ms(40)).await;
                io::Result::<()>::Err(io::ErrorKind::ConnectionReset.into())
            };
            _ = policy.run(body).await;
            Ok::<_, Infallible>(Response::builder().status(status).body(()).unwrap())
        }
    });
    let service = AmbientLayer::new().send_retry_advice().layer(handler);
    let response = tokio::spawn(service.oneshot(Request::new(()))).await??;
    response.ensure_success()?;
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_race_ends_with_the_copies_that_had_started() {
    let hedge = Hedge::new().min_delay(ms(50)).window(secs(86_400));
    let caller = exact().hedge(hedge).build();
    (Dependency::always(after(1, Verdict::OK)).calls(&caller, 200)).await;

    let count = Arc::default();
    let call = caller.run(|| request(exact().build(), 503, &count));
    assert_eq!(call.await.unwrap_err().attempt_count(), 2);
    assert_eq!(count.load(Ordering::Relaxed), 6);
}

#[tokio::test(start_paused = true)]
async fn a_write_is_not_sent_again_after_a_429_that_follows_a_write() {
    let (caller, count) = (exact().build(), Arc::default());
    let call = caller.run(|| request(exact().repeatable(false).build(), 429, &count));
    assert!(
        call.repeatable_if_unsent()
            .await
            .unwrap_err()
            .may_have_run()
    );
    assert_eq!(count.load(Ordering::Relaxed), 1);
}

#[tokio::test(start_paused = true)]
async fn the_callers_breaker_still_opens() {
    let (caller, count) = (exact().breaker(opens_after(2)).build(), Arc::default());
    for state in [BreakerState::Closed, BreakerState::Open] {
        _ = caller.run(|| request(exact().build(), 502, &count)).await;
        assert_eq!(caller.status().breaker(), Some(state));
    }
    assert_eq!(count.load(Ordering::Relaxed), 6);
}

#[tokio::test(start_paused = true)]
async fn spent_retries_stop_a_caller_as_those_of_a_nested_call_do() {
    let attempts = async |caller: Policy, handler: fn() -> Policy| {
        let count = Arc::default();
        let call = caller.run(|| request(handler(), 502, &count));
        let failure = call.await.unwrap_err();
        (failure.attempt_count(), failure.safeguard())
    };
    let (reads, writes) = (|| exact().build(), || exact().repeatable(false).build());
    let stopped = (1, Some(Safeguard::NestedRetries));
    assert_eq!(attempts(exact().build(), reads).await, stopped);
    let insists = || exact().retry_nested(true).build();
    for caller in [insists, || Policy::batch().attempts(3).build()] {
        assert_eq!(attempts(caller(), reads).await, (3, None));
        assert_eq!(attempts(caller(), writes).await, (1, None));
    }
}

#[tokio::test(start_paused = true)]
async fn a_failover_tries_each_target_once_unless_one_has_written() {
    for (repeatable, expected) in [(true, [3, 3]), (false, [1, 0])] {
        let (caller, counts) = (exact().build(), [Arc::default(), Arc::default()]);
        let handler = || exact().repeatable(repeatable).build();
        let call = caller.failover([0, 1], |target: usize| {
            request(handler(), 502, &counts[target])
        });
        call.await.unwrap_err();
        assert_eq!(counts.map(|it| it.load(Ordering::Relaxed)), expected);
    }
}
