//! The same protection from each library: a 30 s deadline, three attempts, and
//! 10 s for each. Each gives a function that makes one call.

use std::hint::black_box;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use nresilience::{Attempt, Verdict, resilient};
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

/// Without its breaker, as it is the slowest already.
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

/// With or without its breaker. It must be made inside the runtime.
macro_rules! seatbelt {
    ($name:ident $(, $breaker:ident)?) => {
        pub(crate) fn $name() -> impl layered::Service<bool, Out = io::Result<u64>> {
            use layered::{Execute, Stack};
            use seatbelt::{RecoveryInfo, ResilienceContext, retry::Retry, timeout::Timeout};
            let context = ResilienceContext::new(tick::Clock::new_tokio());
            let limit = |name, duration| {
                Timeout::layer(name, &context)
                    .timeout_error(|_| io::ErrorKind::TimedOut.into())
                    .timeout(duration)
            };
            let recovery = |result: &io::Result<u64>| match result {
                Ok(_) => RecoveryInfo::never(),
                Err(_) => RecoveryInfo::retry(),
            };
            let stack = (
                limit("deadline", DEADLINE),
                Retry::layer("retry", &context)
                    .clone_input()
                    .max_retry_attempts(2)
                    .recovery_with(move |result, _| recovery(result)),
                $(seatbelt::breaker::$breaker::layer("breaker", &context)
                    .recovery_with(move |result, _| recovery(result))
                    .rejected_input_error(|_, _| io::ErrorKind::ResourceBusy.into()),)?
                limit("attempt", ATTEMPT),
                Execute::new(work),
            );
            stack.into_service()
        }
    };
}

seatbelt!(seatbelt, Breaker);
seatbelt!(seatbelt_without_breaker);

#[resilient(policy = "http")]
pub(crate) async fn fails_for_good() -> io::Result<u64> {
    black_box(Err(io::ErrorKind::NotFound.into()))
}

/// With a budget that each success refills.
#[resilient(policy = "http", backoff = false, budget(fraction = 1))]
pub(crate) async fn fails_once() -> io::Result<u64> {
    match Attempt::current().map(|attempt| attempt.number()) {
        Some(1) => Err(io::ErrorKind::Interrupted.into()),
        _ => Ok(1),
    }
}
