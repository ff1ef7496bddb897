//! The attempt, as hooks and bodies see it.

use std::cell::RefCell;
use std::time::Duration;

use super::{Frame, context};
use crate::Verdict;
use crate::elapsed::Elapsed;
use crate::machine::Call;
use crate::time::Stopwatch;

/// An attempt of a call. Hooks receive one, and a body can ask for it.
///
/// ```
/// use nresilience::{Attempt, Policy};
/// use std::io;
///
/// static DISK: Policy = Policy::builder().no_backoff().build();
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let second_time_lucky = || async {
///     match Attempt::current().unwrap().number() {
///         1 => Err(io::Error::from(io::ErrorKind::Interrupted)),
///         number => Ok(number),
///     }
/// };
/// assert_eq!(DISK.run(second_time_lucky).await.unwrap(), 2);
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Attempt {
    number: u32,
    previous: Option<Verdict>,
    watch: Stopwatch,
    end: Elapsed,
}

thread_local! {
    /// While `on_retry` runs: the attempt that failed, and how many attempts are around its call.
    /// It has no frame, since the calls that the hook makes are not nested in it.
    static FAILED: RefCell<Option<(Attempt, usize)>> = const { RefCell::new(None) };
}

/// What `FAILED` held before a hook, to be put back even if that panics.
struct Restore(Option<(Attempt, usize)>);

impl Drop for Restore {
    fn drop(&mut self) {
        FAILED.set(self.0.take());
    }
}

impl Attempt {
    /// The innermost attempt that this code runs in, or in `on_retry` the one that has just
    /// failed. `None` outside one, and in a task spawned from one.
    pub fn current() -> Option<Self> {
        match FAILED.with_borrow(Clone::clone) {
            Some((failed, depth)) if depth == context::depth() => Some(failed),
            _ => context::with_innermost(|frame| frame.is_some().then(|| Self::of(frame.as_ref()))),
        }
    }

    /// The latest attempt of `call`, which has ended.
    pub(crate) fn failed(call: &Call, watch: Stopwatch) -> Self {
        Self {
            number: call.attempt_count(),
            previous: call.previous,
            watch,
            end: call.time.deadline,
        }
    }

    /// Runs `on_retry`, with this as the [current](Self::current) attempt.
    pub(crate) fn show_to(self, on_retry: impl FnOnce()) {
        let _restore = Restore(FAILED.replace(Some((self, context::depth()))));
        on_retry();
    }

    /// Says that what the body has done so far will not be done again, because a retry
    /// would go on from here. Outside the body of a call it does nothing.
    ///
    /// The count of attempts, the backoff, the attempt timeout and a preset's deadline
    /// start afresh, with this attempt as the first, and the breaker hears of an answer.
    /// The next retry costs no budget and waits at least 100 ms. Calls inside this attempt
    /// that have already ended no longer forbid it, though `repeatable` still holds.
    ///
    /// Only a `deadline` that you set is certain to end a body that always makes progress.
    ///
    /// ```
    /// use nresilience::{Attempt, resilient};
    /// use std::io;
    ///
    /// # fn copy_row(row: u32) -> io::Result<()> {
    /// #     let fails = row == 10 * Attempt::current().unwrap().number();
    /// #     if fails { Err(io::ErrorKind::ConnectionReset.into()) } else { Ok(()) }
    /// # }
    /// #[resilient]
    /// async fn copy_table(next: &mut u32) -> io::Result<()> {
    ///     while *next < 100 {
    ///         copy_row(*next)?; // Fails every ten rows.
    ///         *next += 1;
    ///         Attempt::progress();
    ///     }
    ///     Ok(())
    /// }
    ///
    /// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
    /// assert!(copy_table(&mut 0).await.is_ok());
    /// # }
    /// ```
    pub fn progress() {
        super::progress::save();
    }

    #[inline]
    pub(super) fn of(frame: Option<&Frame>) -> Self {
        Self {
            number: frame.map_or(0, |frame| frame.number),
            previous: frame.and_then(|frame| frame.previous),
            watch: frame.map_or(Stopwatch::STOPPED, |frame| frame.watch),
            end: frame.map_or(Elapsed::NEVER, |frame| frame.attempt.time.end(frame.time)),
        }
    }

    /// Its number, from 1.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// The verdict that led to this attempt. `None` for the first, and for a
    /// hedge of the first.
    pub fn previous(&self) -> Option<Verdict> {
        self.previous
    }

    /// The time until its timeout or the call's deadline, whichever is nearer;
    /// in `before_attempt` and `on_retry`, until the deadline. [`Duration::MAX`] without a bound.
    ///
    /// A blocking body is never interrupted, so it should pass this on to what it waits for.
    pub fn time_left(&self) -> Duration {
        self.end.since(self.watch.now())
    }
}
