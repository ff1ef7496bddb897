//! The attempt, as hooks and bodies see it.

use std::time::Duration;

use super::Frame;
use crate::moment::Moment;
use crate::{Verdict, clock};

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
    end: Moment,
}

impl Attempt {
    /// The innermost attempt that this code runs in. `None` outside one, and in
    /// a task spawned from one.
    pub fn current() -> Option<Self> {
        Some(Self::of(&super::frame())).filter(|attempt| attempt.number > 0)
    }

    #[inline]
    pub(crate) fn of(frame: &Frame) -> Self {
        Self {
            number: frame.number,
            previous: frame.previous,
            end: frame.end(),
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
    /// in `before_attempt`, until the deadline. [`Duration::MAX`] without a bound.
    pub fn time_left(&self) -> Duration {
        self.end.since(clock::now())
    }
}
