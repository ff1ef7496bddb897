//! Waiting on a plain thread, with no runtime.

use std::cell::Cell;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use tokio::task::coop::unconstrained;

use super::host::SystemInstant as Instant;

thread_local! {
    static PARKER: Arc<Parker> = Parker::new();
    /// The waker that `block_on` is polling with, as the address of its data.
    static POLLING: Cell<usize> = const { Cell::new(0) };
    /// The earliest time that a sleep asked for during that poll.
    static ALARM: Cell<Option<Instant>> = const { Cell::new(None) };
}

struct Parker {
    thread: Thread,
    woken: AtomicBool,
}

impl Parker {
    fn new() -> Arc<Self> {
        Arc::new(Self {
            thread: thread::current(),
            woken: AtomicBool::new(false),
        })
    }
}

impl Wake for Parker {
    fn wake(self: Arc<Self>) {
        self.woken.store(true, Ordering::Release);
        self.thread.unpark();
    }
}

/// Runs `future` on this thread, which sleeps while it is pending. Under JavaScript
/// parking returns at once, so there it watches the clock.
pub(crate) fn block_on<F: Future>(future: F) -> F::Output {
    // The thread may belong to a runtime, which would otherwise ration its polls.
    let mut future = pin!(unconstrained(future));
    // A thread-local's destructor may call this after the parker's has run.
    let parker = PARKER
        .try_with(Arc::clone)
        .unwrap_or_else(|_| Parker::new());
    let waker = Waker::from(parker.clone());
    POLLING.set(waker.data().addr());
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return output;
        }
        let alarm = ALARM.take();
        while !parker.woken.swap(false, Ordering::Acquire) {
            match alarm.map(|alarm| alarm.checked_duration_since(Instant::now())) {
                None => thread::park(),
                Some(Some(left)) => thread::park_timeout(left),
                Some(None) => break,
            }
        }
    }
}

/// Whether `cx` is that of [`block_on`], and not of a runtime.
#[inline]
pub(super) fn is_blocking(cx: &Context<'_>) -> bool {
    let polling = POLLING.get();
    polling != 0 && polling == cx.waker().data().addr()
}

/// A time by the system's clock, which a thread sleeps by even if tokio's is paused.
#[derive(Clone, Copy)]
pub(super) struct Alarm(Option<Instant>);

impl Alarm {
    pub(super) fn after(duration: Duration) -> Self {
        Self(Instant::now().checked_add(duration))
    }

    /// Until it is ready, [`block_on`] polls again at its time.
    pub(super) fn poll(self) -> Poll<()> {
        if self.0.is_some_and(|end| end <= Instant::now()) {
            return Poll::Ready(());
        }
        ALARM.set(ALARM.get().into_iter().chain(self.0).min());
        Poll::Pending
    }
}
