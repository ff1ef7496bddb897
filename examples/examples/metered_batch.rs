//! 200 tasks call an API that meters both requests and tokens. With limiters
//! they wait their turn; without, they find the limit by being refused.
//!
//! `cargo run --example metered_batch`

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use nresilience::{Classify, Limiter, resilient};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

const SECOND: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error, Classify)]
enum ApiError {
    #[error("over the quota")]
    #[throttled(retry_after = "1s")]
    OverQuota,

    #[error(transparent)]
    Resilience(#[from] nresilience::Error),
}

/// Stands for the provider, who allows 100 requests and 10,000 tokens in any second.
struct Provider {
    requests: Limiter,
    tokens: Limiter,
    throttled: AtomicU32,
}

impl Provider {
    const fn new() -> Self {
        Self {
            requests: Limiter::per_window(100, SECOND),
            tokens: Limiter::per_window(10_000, SECOND),
            throttled: AtomicU32::new(0),
        }
    }

    async fn complete(&self, tokens: u32) -> Result<(), ApiError> {
        if self.requests.acquire().await.is_err()
            || self.tokens.weight(tokens).acquire().await.is_err()
        {
            self.throttled.fetch_add(1, Relaxed);
            return Err(ApiError::OverQuota);
        }
        sleep(Duration::from_millis(50)).await;
        Ok(())
    }
}

// The windows are a little longer than the provider's, since requests take time to arrive.
static REQUESTS: Limiter = Limiter::per_window(100, Duration::from_millis(1050)).queue(200);
static TOKENS: Limiter = Limiter::per_window(10_000, Duration::from_millis(1050)).queue(200);

// A batch would rather wait than fail, so it has a long deadline and no retry budget.
#[resilient(deadline = "1m", budget = false, limit = [REQUESTS, TOKENS.weight(tokens)])]
async fn limited(provider: &Provider, tokens: u32) -> Result<(), ApiError> {
    provider.complete(tokens).await
}

#[resilient(deadline = "1m", budget = false)]
async fn unlimited(provider: &Provider, tokens: u32) -> Result<(), ApiError> {
    provider.complete(tokens).await
}

async fn batch<Fut>(
    title: &str,
    provider: &'static Provider,
    call: fn(&'static Provider, u32) -> Fut,
) where
    Fut: Future<Output = Result<(), ApiError>> + Send + 'static,
{
    let (began, mut random) = (Instant::now(), fastrand::Rng::with_seed(1));
    let tasks: JoinSet<_> = (0..200)
        .map(|_| call(provider, random.u32(50..400)))
        .collect();
    let succeeded = tasks.join_all().await.iter().flatten().count();
    let throttled = provider.throttled.load(Relaxed);
    println!(
        "{title:17}{succeeded:3} of 200 succeeded in {:.1?}; the provider throttled {throttled}",
        began.elapsed()
    );
}

#[tokio::main]
async fn main() {
    static PROVIDERS: [Provider; 2] = [const { Provider::new() }; 2];
    batch("without limiters", &PROVIDERS[0], unlimited).await;
    batch("with limiters", &PROVIDERS[1], limited).await;
}
