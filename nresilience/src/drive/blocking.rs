//! Calls that block their thread.
//!
//! They are the same futures, whose body is ready whenever it is polled. So it is
//! never interrupted, and the thread sleeps only between attempts or in a queue.

use std::cell::RefCell;
use std::future::{Ready, ready};

use super::{Reported, Run};
use crate::attempt::hook_slots::{ClassifySlot, NotAsync, OnRetry, Slot};
use crate::machine::BodyKind;
use crate::{Classify, Failure, Policy, Report, time};

/// Runs a call on this thread.
#[inline]
pub fn block_on<F: Future>(call: F) -> F::Output {
    time::block_on(call)
}

/// The body of a call from [`Policy::blocking`].
#[derive(Debug)]
pub struct Blocking<F>(F);

impl Policy {
    /// Calls `body` under this policy, on this thread and with no runtime.
    ///
    /// The thread sleeps between attempts. A body is never interrupted, and its late
    /// answer is returned, so pass [`Attempt::time_left`](crate::Attempt::time_left)
    /// on to whatever it waits for. It is neither hedged nor cut by a ceiling.
    ///
    /// ```
    /// use nresilience::{Attempt, Policy};
    /// use std::io;
    ///
    /// static DISK: Policy = Policy::builder().no_backoff().build();
    ///
    /// let mut tries = 0;
    /// let read = DISK.run_blocking(|| {
    ///     tries += 1;
    ///     if tries < 3 { Err(io::Error::from(io::ErrorKind::Interrupted)) } else { Ok("bolts") }
    /// });
    /// assert_eq!((read.unwrap(), tries), ("bolts", 3));
    /// ```
    ///
    /// # Errors
    ///
    /// The last attempt's error or the library's, with why the call stopped.
    pub fn run_blocking<T, E: Classify>(
        &self,
        body: impl FnMut() -> Result<T, E>,
    ) -> Result<T, Failure<E>> {
        self.blocking(body).call()
    }

    /// As [`run_blocking`](Self::run_blocking), with the hooks of a [`Run`]. End it
    /// with [`call`](Run::call).
    ///
    /// ```
    /// use nresilience::{Limiter, Policy};
    /// use std::io;
    ///
    /// static STOCK: Policy = Policy::http().build();
    /// static RATE: Limiter = Limiter::per_second(10).queue(100);
    ///
    /// let count = STOCK.blocking(|| io::Result::Ok(12)).limit(&RATE).key("north").call();
    /// assert_eq!(count.unwrap(), 12);
    /// ```
    pub fn blocking<F, T, E>(&self, body: F) -> Run<'_, Blocking<F>, Ready<Result<T, E>>, T, E>
    where
        F: FnMut() -> Result<T, E>,
    {
        Run::new(self, BodyKind::Blocking, Blocking(body))
    }
}

impl<'p, F, T, E, B, A, C, R, const N: usize>
    Run<'p, Blocking<F>, Ready<Result<T, E>>, T, E, B, A, [(); N], C, R>
where
    F: FnMut() -> Result<T, E>,
{
    /// Makes a call from [`Policy::blocking`], and blocks until it ends.
    ///
    /// # Errors
    ///
    /// The last attempt's error or the library's, with why the call stopped.
    pub fn call(self) -> Result<T, Failure<E>>
    where
        B: Slot<'p, E> + NotAsync,
        A: Slot<'p, E> + NotAsync,
        C: ClassifySlot<T, E>,
        R: OnRetry<E>,
    {
        let held = RefCell::new(None);
        block_on(self.map_body(|Blocking(body)| lend(&held, body)))
    }
}

impl<'p, F, T, E, B, A, C, R, const N: usize>
    Reported<Run<'p, Blocking<F>, Ready<Result<T, E>>, T, E, B, A, [(); N], C, R>>
where
    F: FnMut() -> Result<T, E>,
{
    /// As [`Run::call`], with the report.
    ///
    /// # Errors
    ///
    /// The last attempt's error or the library's, with why the call stopped.
    pub fn call(self) -> Result<Report<T>, Failure<E>>
    where
        B: Slot<'p, E> + NotAsync,
        A: Slot<'p, E> + NotAsync,
        C: ClassifySlot<T, E>,
        R: OnRetry<E>,
    {
        let held = RefCell::new(None);
        block_on(
            self.run
                .map_body(|Blocking(body)| lend(&held, body))
                .report(),
        )
    }
}

/// Puts `body` in `held`, and gives a closure that attempts can clone. They run one at a time.
fn lend<F: FnMut() -> R, R>(
    held: &RefCell<Option<F>>,
    body: F,
) -> impl FnOnce() -> Ready<R> + Clone {
    held.replace(Some(body));
    || ready(held.borrow_mut().as_mut().expect("the body was put here")())
}
