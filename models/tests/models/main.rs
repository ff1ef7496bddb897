//! Threads that race on the library's state, under every schedule that loom tries.

mod checker;
mod drain;
mod keys;
mod limiter;
mod mirrors;
mod revisions;

use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::sync::{Arc, LazyLock, OnceLock};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use nresilience::{Breaker, Jitter};
use tokio::runtime::{Builder, Runtime};

static CLOCK: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build();
    runtime.unwrap()
});

/// Checks `body` on a clock that stands still.
fn model(body: fn()) {
    let _clock = CLOCK.enter();
    std::model(body);
}

fn advance(time: Duration) {
    CLOCK.block_on(tokio::time::advance(time));
}

/// Runs `left` and `right` on two threads.
fn race<S: Send + Sync + 'static, L: Send + 'static, R>(
    shared: &Arc<S>,
    left: fn(Arc<S>) -> L,
    right: fn(Arc<S>) -> R,
) -> (L, R) {
    let theirs = shared.clone();
    let thread = std::spawn(move || left(theirs));
    let right = right(shared.clone());
    (thread.join().unwrap(), right)
}

/// A future that is polled only when it has been woken, so that a lost wake-up shows.
struct Task<T> {
    future: Pin<Box<dyn Future<Output = T> + Send>>,
    output: Option<T>,
    woken: Arc<Woken>,
}

#[derive(Default)]
struct Woken(OnceLock<()>);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.get_or_init(|| ());
    }
}

impl<T> Task<T> {
    /// Runs `future` until it ends or waits.
    fn start(future: impl Future<Output = T> + Send + 'static) -> Self {
        let mut task = Self {
            future: Box::pin(future),
            output: None,
            woken: Arc::new(Woken(().into())),
        };
        task.resume();
        task
    }

    /// Its output, if it has ended by now.
    fn resume(&mut self) -> Option<&T> {
        while self.output.is_none() && self.woken.0.get().is_some() {
            self.woken = Arc::default();
            let waker = Waker::from(self.woken.clone());
            if let Poll::Ready(output) = self.future.as_mut().poll(&mut Context::from_waker(&waker))
            {
                self.output = Some(output);
            }
        }
        self.output.as_ref()
    }
}

async fn succeed() -> io::Result<()> {
    Ok(())
}

async fn fail() -> io::Result<()> {
    Err(ErrorKind::ConnectionReset.into())
}

fn opens_after(failures: u32) -> Breaker {
    Breaker::new()
        .consecutive_failures(failures)
        .jitter(Jitter::None)
}
