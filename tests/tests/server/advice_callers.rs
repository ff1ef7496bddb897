//! What the advice does to a caller that hedges, writes or has a breaker, on the paused clock.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use http::{Request, Response};
use nresilience::http::ResponseExt;
use nresilience::server::AmbientLayer;
use nresilience::{BreakerState, Hedge, Policy, Verdict};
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
