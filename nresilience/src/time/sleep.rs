//! A sleep that works in a task, and under [`block_on`](super::block_on).

use std::pin::Pin;
use std::task::{Context, Poll};

use super::{Timer, blocking, instant, now};
use crate::timestamp::Timestamp;

/// The future of [`sleep_until`]. It allocates when it is first polled in a task.
#[must_use = "futures do nothing unless awaited"]
pub(crate) struct Sleep {
    until: Timestamp,
    timer: Option<Pin<Box<Timer>>>,
    on_thread: Option<blocking::Alarm>,
}

/// Completes at `until`, which may be never.
pub(crate) fn sleep_until(until: Timestamp) -> Sleep {
    Sleep {
        until,
        timer: None,
        on_thread: None,
    }
}

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let until = self.until;
        if until == Timestamp::NEVER {
            return Poll::Pending;
        }
        if !blocking::is_blocking(cx) {
            let timer = self.timer.get_or_insert_with(|| Box::pin(Timer::UNSET));
            return timer.as_mut().poll_at(Some(instant(until)), cx);
        }
        let start = || blocking::Alarm::after(until.since(now()));
        self.on_thread.get_or_insert_with(start).poll()
    }
}

/// The output of `future`, or `None` if it is still pending at `until`.
#[cfg(any(feature = "http", feature = "redis"))]
pub(crate) async fn timeout_at<F: Future>(until: Timestamp, future: F) -> Option<F::Output> {
    let (mut future, mut sleep) = (std::pin::pin!(future), sleep_until(until));
    std::future::poll_fn(|cx| match future.as_mut().poll(cx) {
        Poll::Ready(output) => Poll::Ready(Some(output)),
        Poll::Pending => Pin::new(&mut sleep).poll(cx).map(|()| None),
    })
    .await
}
