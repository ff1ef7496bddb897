//! The same protection from each library: a 30 s deadline, three attempts, and
//! 10 s for each. Each gives a function that makes one call.

use std::hint::black_box;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use nresilience::{Verdict, resilient};
use tokio::time::timeout;
use tower::retry::budget::{Budget, TpsBudget};
use tower::{Service, ServiceBuilder, ServiceExt};

const DEADLINE: Duration = Duration::from_secs(30);
const ATTEMPT: Duration = Duration::from_secs(10);

/// The dependency. It succeeds, at once or after one suspension.
pub(crate) async fn work(suspends: bool) -> io::Result<u64> {
    if suspends {
        nresilience_benches::suspend().await;
    }
    black_box(Ok(1))
}

#[resilient(policy = "http")]
pub(crate) async fn annotated(suspends: bool) -> io::Result<u64> {
    work(suspends).await
}

#[resilient(policy = "http", admit = || black_box(Verdict::OK))]
pub(crate) async fn admitted(suspends: bool) -> io::Result<u64> {
    work(suspends).await
}

#[resilient(policy = "http", key = black_box("tenant"))]
pub(crate) async fn keyed(suspends: bool) -> io::Result<u64> {
    work(suspends).await
}

pub(crate) async fn one_timeout(suspends: bool) -> io::Result<u64> {
    timeout(ATTEMPT, work(suspends)).await?
}

#[derive(Clone)]
struct Budgeted {
    retries: u32,
    budget: Arc<TpsBudget>,
}

impl<E> tower::retry::Policy<bool, u64, E> for Budgeted {
    type Future = std::future::Ready<()>;

    fn retry(&mut self, _: &mut bool, result: &mut Result<u64, E>) -> Option<Self::Future> {
        if result.is_ok() {
            self.budget.deposit();
            return None;
        }
        self.retries = self.retries.checked_sub(1)?;
        self.budget.withdraw().then(|| std::future::ready(()))
    }

    fn clone_request(&mut self, request: &bool) -> Option<bool> {
        Some(*request)
    }
}

/// With its retry budget.
pub(crate) fn tower()
-> impl Service<bool, Response = u64, Future: Send, Error: Send> + Clone + Send + Sync {
    let policy = Budgeted {
        retries: 2,
        budget: Arc::default(),
    };
    ServiceBuilder::new()
        .timeout(DEADLINE)
        .retry(policy)
        .timeout(ATTEMPT)
        .service_fn(work)
}

pub(crate) fn tower_resilience()
-> impl Service<bool, Response = u64, Future: Send, Error: Send> + Clone + Send {
    use tower_resilience::retry::RetryLayer;
    use tower_resilience::timelimiter::TimeLimiterLayer;
    let limit = |duration| {
        TimeLimiterLayer::builder()
            .timeout_duration(duration)
            .build()
    };
    ServiceBuilder::new()
        .layer(limit(DEADLINE))
        .layer(
            RetryLayer::<bool, u64, ()>::builder()
                .max_attempts(3)
                .build(),
        )
        .map_err(|_| ())
        .layer(limit(ATTEMPT))
        .service_fn(work)
}

/// `count` calls of one service, which is made ready each time and never cloned.
pub(crate) async fn time_service(
    mut service: impl Service<bool, Response = u64>,
    suspends: bool,
    count: u32,
) -> f64 {
    let began = std::time::Instant::now();
    for _ in 0..count {
        let Ok(ready) = service.ready().await else {
            panic!("not ready")
        };
        assert!(black_box(ready.call(suspends).await).is_ok());
    }
    began.elapsed().as_secs_f64() * 1e9 / f64::from(count)
}

/// With recloser's breaker and tokio's timeouts.
pub(crate) async fn backon(breaker: &recloser::AsyncRecloser, suspends: bool) -> bool {
    let attempt = || breaker.call(one_timeout(suspends));
    matches!(
        timeout(
            DEADLINE,
            attempt.retry(ExponentialBuilder::new().with_max_times(2))
        )
        .await,
        Ok(Ok(_))
    )
}

/// It must be made inside the runtime.
pub(crate) fn seatbelt() -> impl layered::Service<bool, Out = io::Result<u64>> {
    use layered::{Execute, Stack};
    use seatbelt::{RecoveryInfo, ResilienceContext, retry::Retry, timeout::Timeout};
    let context = ResilienceContext::new(tick::Clock::new_tokio());
    let limit = |name, duration| {
        Timeout::layer(name, &context)
            .timeout_error(|_| io::ErrorKind::TimedOut.into())
            .timeout(duration)
    };
    let retry = Retry::layer("retry", &context)
        .clone_input()
        .max_retry_attempts(2)
        .recovery_with(|result: &io::Result<u64>, _| {
            if result.is_ok() {
                RecoveryInfo::never()
            } else {
                RecoveryInfo::retry()
            }
        });
    (
        limit("deadline", DEADLINE),
        retry,
        limit("attempt", ATTEMPT),
        Execute::new(work),
    )
        .into_service()
}
