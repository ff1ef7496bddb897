//! What the benchmarks share: timing several subjects in turn, so that a change
//! in the machine's speed touches all alike.

use std::future::poll_fn;
use std::task::Poll;
use std::time::Instant;

use tokio::runtime::{Builder, Runtime};

/// How often each subject is timed.
const ROUNDS: usize = 101;

/// Something to measure. It does a batch of work, and gives its figure.
pub type Subject<'a> = (&'static str, Box<dyn FnMut() -> f64 + 'a>);

/// The median figure of each subject, from interleaved rounds.
pub fn medians(mut subjects: Vec<Subject<'_>>) -> Vec<(&'static str, f64)> {
    let mut figures = vec![Vec::new(); subjects.len()];
    for _ in 0..ROUNDS {
        for ((_, run), figures) in subjects.iter_mut().zip(&mut figures) {
            figures.push(run());
        }
    }
    let median = |mut own: Vec<f64>| *own.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1;
    let names = subjects.iter().map(|&(name, _)| name);
    names.zip(figures.into_iter().map(median)).collect()
}

/// The nanoseconds for each of `count` runs of `unit`.
pub async fn time<Fut: Future>(count: u32, mut unit: impl FnMut() -> Fut) -> f64 {
    let began = Instant::now();
    for _ in 0..count {
        std::hint::black_box(unit().await);
    }
    began.elapsed().as_secs_f64() * 1e9 / f64::from(count)
}

/// A runtime on the current thread, with timers.
///
/// # Panics
///
/// If it cannot be built.
pub fn runtime() -> Runtime {
    Builder::new_current_thread()
        .enable_time()
        .build()
        .expect("a runtime")
}

/// Goes back to the scheduler once, as a future does that waits for I/O.
pub async fn suspend() {
    let mut suspended = false;
    poll_fn(|cx| {
        if std::mem::replace(&mut suspended, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
