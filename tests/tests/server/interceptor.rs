//! What a gRPC client sends, and who is to blame when that time runs out.

use std::future::ready;
use std::sync::Mutex;
use std::time::Duration;

use http::HeaderName;
use nresilience::tonic::AmbientInterceptor;
use nresilience::{Attempt, Breaker, BreakerState, Criticality, Deadline, Policy};
use tokio::time::sleep;
use tonic::service::Interceptor;
use tonic::{Code, Request, Status};

use crate::ms;

fn sent(mut interceptor: AmbientInterceptor, request: Request<()>) -> Vec<String> {
    let headers = interceptor
        .call(request)
        .unwrap()
        .into_parts()
        .0
        .into_headers();
    let mut lines: Vec<_> = headers
        .iter()
        .map(|(name, value)| format!("{name}: {}", value.to_str().unwrap()))
        .collect();
    lines.sort();
    lines
}

async fn timeout_of(request: Request<()>) -> Option<String> {
    let line = sent(AmbientInterceptor::new().no_criticality(), request).pop()?;
    Some(line.strip_prefix("grpc-timeout: ").unwrap().to_owned())
}

#[tokio::test(start_paused = true)]
async fn each_attempt_sends_its_own_bound_and_the_same_criticality() {
    let policy = Policy::builder()
        .deadline(ms(2500))
        .attempt_timeout(ms(1000))
        .no_backoff()
        .build();
    let log = Mutex::new(Vec::new());
    let call = policy.run(|| {
        log.lock()
            .unwrap()
            .push(sent(AmbientInterceptor::new(), Request::new(())).join(", "));
        std::future::pending::<Result<(), Status>>()
    });
    Criticality::SheddablePlus.scope(call).await.unwrap_err();
    assert_eq!(
        log.into_inner().unwrap(),
        ["1000000u", "1000000u", "500000u"]
            .map(|time| format!("grpc-timeout: {time}, x-criticality: SheddablePlus"))
    );
}

#[tokio::test(start_paused = true)]
async fn a_scope_is_sent_only_by_a_policy_that_obeys_it() {
    for (obeys, timeout) in [(true, "300000u"), (false, "10000000u")] {
        let policy = Policy::builder().ambient_deadline(obeys).build();
        let call = policy.run(|| async { Ok::<_, Status>(timeout_of(Request::new(())).await) });
        assert_eq!(
            Deadline::after(ms(300)).scope(call).await.unwrap().unwrap(),
            timeout
        );
    }
}

#[tokio::test(start_paused = true)]
async fn any_bound_fits_eight_digits() {
    let years = |count: u64| Duration::from_secs(count * 365 * 86_400);
    for (bound, timeout) in [
        (Duration::ZERO, Some("1n")),
        (ms(100_000), Some("100000m")),
        (years(290), Some("2540400H")),
        (years(20_000), None),
        (Duration::MAX, None),
    ] {
        let sent = Deadline::after(bound)
            .scope(timeout_of(Request::new(())))
            .await;
        assert_eq!(sent.as_deref(), timeout, "{bound:?}");
    }
    let unbounded = Policy::builder().deadline(Duration::MAX).build();
    let call = unbounded.run(|| async { Ok::<_, Status>(timeout_of(Request::new(())).await) });
    assert_eq!(call.await.unwrap(), None);
}

#[tokio::test(start_paused = true)]
async fn only_a_shorter_timeout_on_the_request_is_kept() {
    for (own, timeout) in [("1S", "1S"), ("3S", "2000000u"), ("soon", "2000000u")] {
        let mut request = Request::new(());
        request
            .metadata_mut()
            .insert("grpc-timeout", own.parse().unwrap());
        assert_eq!(
            Deadline::after(ms(2000))
                .scope(timeout_of(request))
                .await
                .unwrap(),
            timeout
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_deadline_can_be_left_out_and_the_criticality_renamed() {
    let interceptor = AmbientInterceptor::new()
        .no_deadline()
        .send_criticality_as(HeaderName::from_static("tier"));
    let send = async { sent(interceptor, Request::new(())) };
    assert_eq!(
        Deadline::after(ms(2000)).scope(send).await,
        ["tier: Critical"]
    );
}

/// The breaker after a server answers `code`, `early` before the time that it was sent.
async fn breaker_after(code: Code, early: Duration, scope: Duration) -> BreakerState {
    let policy = Policy::builder()
        .attempts(1)
        .attempt_timeout(ms(10_000))
        .ambient_deadline(true)
        .breaker(Breaker::new().consecutive_failures(1))
        .build();
    let call = policy.run(|| async {
        sleep(
            Attempt::current()
                .unwrap()
                .time_left()
                .saturating_sub(early),
        )
        .await;
        ready(Err::<(), _>(Status::new(code, "Timeout expired"))).await
    });
    let failure = Deadline::after(scope).scope(call).await.unwrap_err();
    assert_eq!(failure.flatten().code(), code);
    policy.status().breaker().unwrap()
}

#[tokio::test(start_paused = true)]
async fn an_impatient_caller_cannot_open_the_breaker_through_the_server() {
    for code in [Code::DeadlineExceeded, Code::Cancelled] {
        assert_eq!(
            breaker_after(code, ms(20), ms(300)).await,
            BreakerState::Closed
        );
        assert_eq!(
            breaker_after(code, ms(20), ms(5)).await,
            BreakerState::Closed
        );
    }
}

#[tokio::test(start_paused = true)]
async fn other_failures_under_a_scope_still_count() {
    let long_before_the_deadline = breaker_after(Code::DeadlineExceeded, ms(1001), ms(5000));
    let at_the_policys_own_timeout = breaker_after(Code::DeadlineExceeded, ms(20), ms(10_500));
    let not_a_timeout = breaker_after(Code::Unavailable, ms(20), ms(300));
    assert_eq!(long_before_the_deadline.await, BreakerState::Open);
    assert_eq!(at_the_policys_own_timeout.await, BreakerState::Open);
    assert_eq!(not_a_timeout.await, BreakerState::Open);
}

/// tonic enforces what is sent, so a shorter value would cut a write that has the whole deadline.
#[tokio::test(start_paused = true)]
async fn an_attempt_that_no_retry_can_follow_sends_the_whole_deadline() {
    for (builder, expected) in [
        (Policy::builder(), "10000000u"),
        (Policy::builder().attempts(1), "30000000u"),
        (Policy::builder().repeatable(false), "30000000u"),
        (Policy::builder().repeatable_if_unsent(), "30000000u"),
    ] {
        let send = || async { AmbientInterceptor::new().call(Request::new(())) };
        let request = builder.build().run(send).await.unwrap();
        assert_eq!(request.metadata().get("grpc-timeout").unwrap(), expected);
    }
}
