//! The client under `max_pushback`, and under the presets that wait.

use std::time::Duration;

use futures_util::future::join_all;
use nresilience::http::ResponseExt;
use nresilience::{ErrorKind, Limiter, Policy};
use tokio::time::{Instant, sleep};

use crate::support::*;

/// Throttles each request in its first `seconds`, and says how long is left.
fn closed_for(seconds: u64, policy: nresilience::PolicyBuilder) -> Fake {
    Fake::slow(under(policy), move |_, now| {
        match secs(seconds).checked_sub(now) {
            Some(left) if !left.is_zero() => (
                ms(0),
                response(429, &[("retry-after-ms", &left.as_millis().to_string())]),
            ),
            _ => (ms(0), response(200, &[])),
        }
    })
}

#[tokio::test(start_paused = true)]
async fn a_request_that_a_hold_would_keep_beyond_max_pushback_is_refused_at_once() {
    for policy in [Policy::http(), Policy::batch(), Policy::forever()] {
        let (fake, began) = (closed_for(4, policy.max_pushback(secs(2))), Instant::now());
        assert_eq!(fake.get().await.unwrap().status(), 429);
        let failure = fake.get().await.unwrap_err();
        let refusal = failure.library_error().unwrap();
        assert_eq!(
            (refusal.kind(), refusal.retry_after()),
            (ErrorKind::Refused, Some(secs(4)))
        );
        assert_eq!(began.elapsed(), Duration::ZERO);

        sleep(secs(2)).await;
        assert_eq!(fake.get().await.unwrap().status(), 200);
        assert_eq!(fake.arrivals(), [0, 4000]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_waits_outlasts_a_long_hold() {
    for (policy, seconds) in [
        (Policy::batch(), 1800),
        (Policy::forever(), 7200),
        (
            Policy::forever()
                .on_rejection(nresilience::OnRejection::Fail)
                .max_pushback(secs(900)),
            600,
        ),
    ] {
        let (fake, began) = (closed_for(seconds, policy), Instant::now());
        for response in join_all((0..20).map(|_| fake.get())).await {
            assert_eq!(response.unwrap().status(), 200);
        }
        assert_eq!(began.elapsed().as_secs(), seconds);
        // One that is throttled, each call's success, and a probe a minute.
        assert!(fake.count() as u64 <= 25 + seconds / 60, "{}", fake.count());
    }
}

#[tokio::test(start_paused = true)]
async fn a_batch_waits_for_its_limiter_and_through_an_outage() {
    for policy in [Policy::batch(), Policy::forever()] {
        let resilience = under(policy).limit(Limiter::concurrency(8));
        let fake = Fake::slow(resilience, |_, now| {
            (
                ms(50),
                response(if now < secs(120) { 503 } else { 200 }, &[]),
            )
        });
        for response in join_all((0..100).map(|_| fake.get())).await {
            assert_eq!(response.unwrap().status(), 200);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn no_preset_repeats_a_post_that_may_have_run_or_a_404() {
    for policy in [Policy::batch(), Policy::forever()] {
        let fake = Fake::new(under(policy), |index| response([429, 503, 404][index], &[]));
        let post = fake
            .send(http::Request::post("http://api.test/"))
            .await
            .unwrap();
        assert_eq!((post.status().as_u16(), post.attempt_count()), (503, 2));
        assert_eq!(fake.get().await.unwrap().status(), 404);
    }
}

#[tokio::test(start_paused = true)]
async fn a_batch_gives_up_a_stuck_request_whose_copy_failed() {
    let fake = Fake::slow(
        under(Policy::batch().no_backoff()),
        |index, _| match index {
            0 => (secs(7200), response(200, &[])),
            1 => (ms(0), response(503, &[])),
            _ => (ms(0), response(200, &[])),
        },
    );
    assert_eq!(fake.get().await.unwrap().status(), 200);
    assert_eq!(fake.arrivals(), [0, 60_000, 120_000]);
}

#[tokio::test(start_paused = true)]
async fn a_batch_lets_a_slow_request_finish_with_one_copy_a_minute() {
    let fake = Fake::slow(under(Policy::batch()), |_, _| {
        (secs(200), response(200, &[]))
    });
    let began = Instant::now();
    assert_eq!(fake.get().await.unwrap().status(), 200);
    assert_eq!(began.elapsed(), secs(200));
    assert_eq!(fake.arrivals(), [0, 60_000, 120_000, 180_000]);
}

#[tokio::test(start_paused = true)]
async fn a_batch_loses_nothing_to_an_outage_that_begins_with_stuck_requests() {
    let fake = Fake::slow(under(Policy::batch()), |index, now| match index {
        0..10 => (secs(7200), response(200, &[])),
        _ => (
            ms(50),
            response(if now < secs(300) { 503 } else { 200 }, &[]),
        ),
    });
    let began = Instant::now();
    for response in join_all((0..64).map(|_| fake.get())).await {
        assert_eq!(response.unwrap().status(), 200);
    }
    assert!(began.elapsed() < secs(430), "{:?}", began.elapsed());
}
