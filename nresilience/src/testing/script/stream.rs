//! A stream that does as it is told.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::pieces::Piece;
use super::steps::{Make, Steps};
use super::{ScriptError, ScriptedStream};
use crate::Verdict;
use crate::sync::lock;

/// A list of openings of a stream of `T`, one for each time that it is played. The last
/// repeats for ever. Clones share their place in the list.
///
/// `C` is the checkpoint that the stream is [resumed from](Self::play_from). An opening that
/// is neither cut nor stalled ends after its last item.
///
/// ```
/// use futures_util::TryStreamExt;
/// use nresilience::testing::StreamScript;
/// use nresilience::{Policy, Verdict};
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)] async fn main() {
/// let feed = StreamScript::new()
///     .open().items([1, 2]).cut()
///     .fail(Verdict::TRANSIENT)
///     .open().items([3]);
///
/// let policy = Policy::http().build();
/// let ids = policy.stream_from(0_u64, |after| feed.play_from(after), |id: &u64| Some(*id));
/// assert_eq!(ids.try_collect::<Vec<_>>().await.unwrap(), [1, 2, 3]);
/// assert_eq!(feed.checkpoints(), [0, 2, 2]);
/// # }
/// ```
#[must_use]
pub struct StreamScript<T, C = (), E = ScriptError> {
    steps: Steps<Opening<T, E>>,
    checkpoints: Arc<Mutex<Vec<C>>>,
}

type Opening<T, E> = Result<Vec<Piece<T, E>>, Make<E>>;

impl<T, C, E> StreamScript<T, C, E> {
    /// A script with no steps yet.
    pub fn new() -> Self {
        Self {
            steps: Steps::new(),
            checkpoints: Arc::default(),
        }
    }

    /// Adds a step in which the stream opens. What it then does follows, in order.
    pub fn open(mut self) -> Self {
        self.steps.push(Some(Ok(Vec::new())));
        self
    }

    /// Adds a step that fails to open, with the error that `error` makes.
    pub fn fail_with(mut self, error: impl Fn() -> E + Send + Sync + 'static) -> Self {
        self.steps.push(Some(Err(Arc::new(error))));
        self
    }

    /// Adds a step that never opens.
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

    /// Makes the step that was added last take this long to open or fail, on tokio's clock.
    ///
    /// # Panics
    ///
    /// If there is no step yet.
    #[track_caller]
    pub fn taking(mut self, duration: Duration) -> Self {
        self.steps.last("taking").takes = duration;
        self
    }

    /// The open stream gives these items.
    ///
    /// # Panics
    ///
    /// If the last step is not [`open`](Self::open), or has been cut or stalled.
    #[track_caller]
    pub fn items(mut self, items: impl IntoIterator<Item = T>) -> Self
    where
        T: Clone + Send + Sync + 'static,
    {
        for item in items {
            self = self.then("items", Piece::Item(Arc::new(move || item.clone())));
        }
        self
    }

    /// The open stream gives nothing for this long, from when it is next read.
    ///
    /// # Panics
    ///
    /// As [`items`](Self::items).
    #[track_caller]
    pub fn pause(self, duration: Duration) -> Self {
        self.then("pause", Piece::Pause(duration))
    }

    /// The open stream gives the error that `error` makes, and ends.
    ///
    /// # Panics
    ///
    /// As [`items`](Self::items).
    #[track_caller]
    pub fn cut_with(self, error: impl Fn() -> E + Send + Sync + 'static) -> Self {
        self.then("cut_with", Piece::Cut(Arc::new(error)))
    }

    /// The open stream gives nothing more, and never ends.
    ///
    /// # Panics
    ///
    /// As [`items`](Self::items).
    #[track_caller]
    pub fn stall(self) -> Self {
        self.then("stall", Piece::Stall)
    }

    /// Plays the next step, and notes that it was resumed from `checkpoint`. The step is the
    /// same whatever that is.
    ///
    /// # Errors
    ///
    /// As the step says.
    ///
    /// # Panics
    ///
    /// If the script has no step to play.
    pub async fn play_from(&self, checkpoint: C) -> Result<ScriptedStream<T, E>, E> {
        lock(&self.checkpoints).push(checkpoint);
        let step = self.steps.next("`open`, `fail`, `fail_with` or `hang`");
        match step.play().await {
            Ok(pieces) => Ok(ScriptedStream::new(pieces.clone())),
            Err(error) => Err(error()),
        }
    }

    /// What each play was resumed from, the first included.
    pub fn checkpoints(&self) -> Vec<C>
    where
        C: Clone,
    {
        lock(&self.checkpoints).clone()
    }

    /// How many times it has been played.
    pub fn calls(&self) -> usize {
        self.steps.calls()
    }

    /// When each play started, counted from the first.
    pub fn starts(&self) -> Vec<Duration> {
        self.steps.starts()
    }

    #[track_caller]
    fn then(mut self, method: &str, piece: Piece<T, E>) -> Self {
        let Some(Ok(pieces)) = &mut self.steps.last(method).outcome else {
            panic!("`{method}` is for a stream that is open: call `open` first");
        };
        piece.add_to(pieces, method);
        self
    }
}

impl<T, E> StreamScript<T, (), E> {
    /// As [`play_from`](Self::play_from), for a stream that has no checkpoints.
    ///
    /// # Errors
    ///
    /// As the step says.
    ///
    /// # Panics
    ///
    /// If the script has no step to play.
    pub async fn play(&self) -> Result<ScriptedStream<T, E>, E> {
        self.play_from(()).await
    }
}

impl<T, C> StreamScript<T, C> {
    /// Adds a step that fails to open, with an error whose verdict is `verdict`.
    pub fn fail(self, verdict: Verdict) -> Self {
        self.fail_with(move || ScriptError::Scripted(verdict))
    }

    /// The open stream gives a transient error, as a lost connection would, and ends.
    ///
    /// # Panics
    ///
    /// As [`items`](Self::items).
    #[track_caller]
    pub fn cut(self) -> Self {
        let error = || ScriptError::Scripted(Verdict::TRANSIENT);
        self.then("cut", Piece::Cut(Arc::new(error)))
    }
}

impl<T, C, E> Default for StreamScript<T, C, E> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T, C, E> Clone for StreamScript<T, C, E> {
    fn clone(&self) -> Self {
        Self {
            steps: self.steps.clone(),
            checkpoints: self.checkpoints.clone(),
        }
    }
}

impl<T, C, E> fmt::Debug for StreamScript<T, C, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.steps.debug("StreamScript", f)
    }
}
