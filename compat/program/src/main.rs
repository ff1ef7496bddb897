//! Uses the attribute, the derive and the builder, so that what they expand to is compiled too.

use std::future::pending;
use std::task::{Context, Waker};
use std::time::Duration;
use std::{io, panic, pin};

use futures_util::{Stream, TryStreamExt, stream};
use nresilience::{Classify, Limiter, Policy, Verdict, register_error, resilient};
use tokio::runtime::Builder;
use tokio::time::Instant;

#[derive(Debug, thiserror::Error, Classify)]
enum StockError {
    #[error("restarting")]
    #[transient]
    Restarting,
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Resilience(#[from] nresilience::Error),
}

#[derive(Debug, thiserror::Error)]
#[error("busy")]
struct Busy;

register_error!(Busy, with = |_| Verdict::TRANSIENT);

static STOCK: Policy = Policy::http().no_backoff().build();
static RATE: Limiter = Limiter::per_second(100).queue(10);

#[resilient(policy = STOCK, attempt_timeout = "1s", limit = RATE, key = shelf)]
async fn stock(shelf: &str, tries: &mut u32) -> Result<usize, StockError> {
    *tries += 1;
    match *tries {
        1 => Err(StockError::Restarting),
        2 => pending().await,
        _ => Ok(shelf.len()),
    }
}

#[resilient(hedge, breaker(consecutive_failures = 5), fallback = |_| Ok(0))]
async fn price() -> Result<u32, StockError> {
    Err(StockError::Restarting)
}

#[resilient(policy = STOCK)]
fn count(tries: &mut u32) -> Result<u32, Box<dyn std::error::Error + Send + Sync>> {
    *tries += 1;
    if *tries < 2 {
        Err(Busy.into())
    } else {
        Ok(*tries)
    }
}

#[resilient(resume(after = |n| Some(*n)))]
async fn changes(after: u32) -> Result<impl Stream<Item = Result<u32, StockError>>, StockError> {
    let cut = (after == 0).then_some(Err(StockError::Restarting));
    Ok(stream::iter([Ok(after + 1)].into_iter().chain(cut)))
}

fn main() {
    let mut runtime = Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let began = Instant::now();
        assert_eq!(stock("north", &mut 0).await.unwrap(), 5);
        assert_eq!(began.elapsed(), Duration::from_secs(1));
        assert_eq!(price().await.unwrap(), 0);
        let seen: Vec<_> = changes(0).await.unwrap().try_collect().await.unwrap();
        assert_eq!(seen, [1, 2]);
    });
    assert_eq!(count(&mut 0).unwrap(), 2);

    let message = panic_without_a_runtime();
    assert!(message.contains("`any-runtime` feature"), "{message}");
}

fn panic_without_a_runtime() -> &'static str {
    panic::set_hook(Box::new(|_| {}));
    let polled = panic::catch_unwind(|| {
        let call = pin::pin!(STOCK.run(pending::<io::Result<()>>));
        call.poll(&mut Context::from_waker(Waker::noop()))
            .is_ready()
    });
    drop(panic::take_hook());
    *polled.unwrap_err().downcast().unwrap()
}
