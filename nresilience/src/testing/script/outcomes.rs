//! A dependency that gives the results that it is told to.

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use super::steps::{Make, Steps};
use crate::error::Marker;
use crate::{Classify, Error, Verdict};

/// A list of outcomes, one for each time that it is [played](Self::play). The
/// last repeats for ever. Clones share their place in the list.
///
/// ```
/// use nresilience::testing::Script;
/// use nresilience::{Policy, Verdict};
/// use std::time::Duration;
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// let policy = Policy::builder().attempts(4).no_backoff().build();
/// let script = Script::new()
///     .fail(Verdict::TRANSIENT).times(2)
///     .hang()
///     .succeed("done").taking(Duration::from_millis(20));
///
/// assert_eq!(policy.run(|| script.play()).await.unwrap(), "done");
/// // The attempt that hung was cut after 10 s.
/// assert_eq!(script.starts(), [0, 0, 0, 10].map(Duration::from_secs));
/// # }
/// ```
#[must_use]
pub struct Script<T = (), E = ScriptError> {
    steps: Steps<Make<Result<T, E>>>,
}

impl<T, E> Script<T, E> {
    /// A script with no steps yet.
    pub fn new() -> Self {
        let steps = Steps::new();
        Self { steps }
    }

    /// Adds a step that gives `value`.
    pub fn succeed(self, value: T) -> Self
    where
        T: Clone + Send + Sync + 'static,
    {
        self.answer(move || Ok(value.clone()))
    }

    /// Adds a step that gives what `answer` returns: an error of your own type, say.
    pub fn answer(mut self, answer: impl Fn() -> Result<T, E> + Send + Sync + 'static) -> Self {
        self.steps.push(Some(Arc::new(answer)));
        self
    }

    /// Adds a step that never ends.
    pub fn hang(mut self) -> Self {
        self.steps.push(None);
        self
    }

    /// Plays the step that was added last `times` times. Zero leaves it out.
    ///
    /// # Panics
    ///
    /// If there is no step yet.
    #[track_caller]
    pub fn times(mut self, times: usize) -> Self {
        self.steps.last("times").times = times;
        self
    }

    /// Makes the step that was added last take this long, on tokio's clock.
    ///
    /// # Panics
    ///
    /// If there is no step yet.
    #[track_caller]
    pub fn taking(mut self, duration: Duration) -> Self {
        self.steps.last("taking").takes = duration;
        self
    }

    /// Plays the next step.
    ///
    /// # Errors
    ///
    /// As the step says.
    ///
    /// # Panics
    ///
    /// If the script has no step to play.
    pub async fn play(&self) -> Result<T, E> {
        let step = self.steps.next("`succeed`, `fail`, `answer` or `hang`");
        (step.play().await)()
    }

    /// How many times it has been played.
    pub fn calls(&self) -> usize {
        self.steps.calls()
    }

    /// When each play started, counted from the first.
    pub fn starts(&self) -> Vec<Duration> {
        self.steps.starts()
    }
}

impl<T> Script<T> {
    /// Adds a step that fails with an error whose verdict is `verdict`.
    pub fn fail(self, verdict: Verdict) -> Self {
        self.answer(move || Err(ScriptError::Scripted(verdict)))
    }
}

impl<T, E> Default for Script<T, E> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T, E> Clone for Script<T, E> {
    fn clone(&self) -> Self {
        let steps = self.steps.clone();
        Self { steps }
    }
}

impl<T, E> fmt::Debug for Script<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.steps.debug("Script", f)
    }
}

/// The error of [`Script::fail`]. It can be the error type of a `#[resilient]` function.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ScriptError {
    /// The script said so.
    #[error("a scripted failure ({0})")]
    Scripted(Verdict),
    /// A timeout, refusal or rejection.
    #[error(transparent)]
    Library(#[from] Error),
}

impl Classify for ScriptError {
    fn verdict(&self) -> Verdict {
        match self {
            Self::Scripted(verdict) => *verdict,
            Self::Library(error) => error.verdict(),
        }
    }

    fn __marker(&self) -> Option<&Marker> {
        match self {
            Self::Scripted(_) => None,
            Self::Library(error) => error.__marker(),
        }
    }

    fn __text(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

crate::register_error!(ScriptError);

/// It keeps its verdict.
impl From<ScriptError> for io::Error {
    fn from(error: ScriptError) -> Self {
        match error {
            ScriptError::Library(error) => error.into(),
            scripted => Self::other(scripted),
        }
    }
}
