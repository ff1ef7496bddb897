//! How a call ended.

use std::fmt;
use std::time::Duration;

use crate::classify::registered;
use crate::error::Marker;
use crate::log::Log;
use crate::{AttemptRecord, Classify, Error, Verdict};

/// Why a call made no further attempt.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum StopReason {
    /// An attempt was classified Ok.
    Succeeded,
    /// An attempt was classified permanent, or `before_attempt` failed.
    Permanent,
    /// No attempt was left, or a [`Safeguard`] forbade another.
    AttemptsExhausted,
    /// The deadline passed, or would have passed during the next delay.
    DeadlineExceeded,
    /// The retry budget had no token.
    BudgetExhausted,
    /// The breaker is open.
    DependencyUnavailable,
    /// The process is [draining](crate::drain).
    Draining,
    /// The wait that was asked for is longer than [`max_pushback`](crate::PolicyBuilder::max_pushback).
    PushbackTooLong,
}

impl StopReason {
    pub(crate) const fn as_str(self) -> &'static str {
        match self {
            Self::Succeeded => "succeeded",
            Self::Permanent => "permanent",
            Self::AttemptsExhausted => "attempts_exhausted",
            Self::DeadlineExceeded => "deadline_exceeded",
            Self::BudgetExhausted => "budget_exhausted",
            Self::DependencyUnavailable => "dependency_unavailable",
            Self::Draining => "draining",
            Self::PushbackTooLong => "pushback_too_long",
        }
    }
}

/// The name of the variant in `snake_case`.
impl fmt::Display for StopReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// What forbade a retry that the number of attempts would have allowed.
///
/// [`retry_nested`](crate::PolicyBuilder::retry_nested) lifts those that come from
/// nested calls, except for a database commit.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum Safeguard {
    /// The body may have done its work, and `repeatable` does not allow it to start again.
    NotRepeatable,
    /// A stream without checkpoints has given an item, which a retry would give again.
    NotResumable,
    /// A call inside the attempt may have done work that must not happen twice.
    NestedWork,
    /// A call inside the attempt had used up its own retries, or was still retrying.
    /// It may be a call in the handler of a server that says so.
    NestedRetries,
    /// The attempt's error is the refusal or rejection of a call inside it.
    NestedRefusal,
    /// Another attempt of an enclosing call holds a call that is retrying, or that
    /// has used up its retries.
    ParallelRetries,
}

impl Safeguard {
    pub(crate) const fn as_str(self) -> &'static str {
        match self {
            Self::NotRepeatable => "not_repeatable",
            Self::NotResumable => "not_resumable",
            Self::NestedWork => "nested_work",
            Self::NestedRetries => "nested_retries",
            Self::NestedRefusal => "nested_refusal",
            Self::ParallelRetries => "parallel_retries",
        }
    }

    pub(crate) const fn is_nested(self) -> bool {
        matches!(
            self,
            Self::NestedWork | Self::NestedRetries | Self::NestedRefusal
        )
    }

    const fn explanation(self) -> &'static str {
        match self {
            Self::NotRepeatable => "its work may have been done, and is not repeatable",
            Self::NotResumable => {
                "the stream had given an item, and has no checkpoint to resume from"
            }
            Self::NestedWork => "a call inside it may have done work that is not repeatable",
            Self::NestedRetries => "a call inside it had already retried",
            Self::NestedRefusal => "a call inside it was refused or rejected",
            Self::ParallelRetries => "another attempt of an enclosing call was already retrying",
        }
    }
}

/// The name of the variant in `snake_case`.
impl fmt::Display for Safeguard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// A call has ended in a failure that a later attempt might have mended.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum GiveUp {
    /// Nothing has said so yet.
    Unreported,
    /// Its rejection has said so, or a call inside it has.
    Reported,
}

/// What is known of a finished call, apart from its result.
#[derive(Clone, Debug)]
pub(crate) struct Summary {
    pub(crate) reason: StopReason,
    pub(crate) log: Log,
    pub(crate) attempt_count: u32,
    pub(crate) retry_after: Option<Duration>,
    pub(crate) may_have_run: bool,
    pub(crate) safeguard: Option<Safeguard>,
    /// Whether the enclosing calls have yet to hear that its retries are spent.
    pub(crate) awaits_fallback: bool,
    pub(crate) give_up: Option<GiveUp>,
}

impl Summary {
    /// The summary of a call that has started `attempt_count` attempts, and ended none.
    pub(crate) const fn after(attempt_count: u32) -> Self {
        Self {
            reason: StopReason::Permanent,
            log: Log::Empty,
            attempt_count,
            retry_after: None,
            may_have_run: false,
            safeguard: None,
            awaits_fallback: false,
            give_up: None,
        }
    }

    /// The summary of work that ran outside any call.
    pub(crate) fn unknown() -> Self {
        Self {
            may_have_run: true,
            ..Self::after(0)
        }
    }

    /// Tells the error that the call ends with what is known only now.
    pub(crate) fn complete(&self, error: &mut Error, policy: &str) {
        error.complete(policy, self.retry_after, self.may_have_run);
    }
}

/// The caller's own error, or the library's where there is none.
#[derive(Clone, Debug)]
pub(crate) enum Fault<E> {
    Own(E),
    Library(Error),
}

/// A failed call in full: the last error, why the call stopped, and its attempts.
///
/// It holds the last attempt's own [`error`](Self::error) if that attempt
/// produced one, and otherwise a [`library_error`](Self::library_error).
///
/// ```
/// use nresilience::{Policy, StopReason};
/// use std::io;
///
/// static DISK: Policy = Policy::builder().attempts(2).no_backoff().build();
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let read = || async { Err::<(), _>(io::Error::from(io::ErrorKind::Interrupted)) };
/// let failure = DISK.run(read).await.unwrap_err();
/// assert_eq!(failure.reason(), StopReason::AttemptsExhausted);
/// assert_eq!(failure.attempts().len(), 2);
/// assert_eq!(failure.flatten().kind(), io::ErrorKind::Interrupted);
/// # }
/// ```
#[derive(Clone)]
pub struct Failure<E>(Box<(Fault<E>, Summary)>);

impl<E> Failure<E> {
    pub(crate) fn new(fault: Fault<E>, summary: Summary) -> Self {
        Self(Box::new((fault, summary)))
    }

    #[cfg(any(feature = "reqwest", feature = "tower"))]
    pub(crate) fn fault_mut(&mut self) -> &mut Fault<E> {
        &mut self.0.0
    }

    /// Tells the library's error inside the caller's own whether this call may have run.
    /// So far it knows only of the nested call or the limiter that gave it.
    #[cold]
    pub(crate) fn tell_own_error(self, find: impl FnOnce(&E) -> Option<&Marker>) -> Self {
        if let Some(marker) = self.error().and_then(find) {
            marker.pass_through(self.may_have_run());
        }
        self
    }

    pub(crate) fn into_fault(self) -> Fault<E> {
        self.0.0
    }

    /// Why the call made no further attempt.
    pub fn reason(&self) -> StopReason {
        self.0.1.reason
    }

    /// What forbade a retry, if the call stopped so as not to repeat work or multiply retries.
    pub fn safeguard(&self) -> Option<Safeguard> {
        self.0.1.safeguard
    }

    #[cfg(feature = "macros")]
    pub(crate) fn awaits_fallback(&self) -> bool {
        self.0.1.awaits_fallback
    }

    /// The last attempt's own error, if it produced one.
    pub fn error(&self) -> Option<&E> {
        match &self.0.0 {
            Fault::Own(error) => Some(error),
            Fault::Library(_) => None,
        }
    }

    /// Takes the last attempt's own error, if it produced one.
    pub fn into_error(self) -> Option<E> {
        match self.into_fault() {
            Fault::Own(error) => Some(error),
            Fault::Library(_) => None,
        }
    }

    /// The timeout, refusal or rejection, when there is no [`error`](Self::error).
    pub fn library_error(&self) -> Option<&Error> {
        match &self.0.0 {
            Fault::Own(_) => None,
            Fault::Library(error) => Some(error),
        }
    }

    /// The call's own error, or the library's converted into that type. It is the
    /// way to `?` in a function that returns `E`: `.await.map_err(Failure::flatten)?`.
    pub fn flatten(self) -> E
    where
        E: From<Error>,
    {
        self.flatten_with(E::from)
    }

    /// As [`flatten`](Self::flatten), for an error type that has no `From<Error>`.
    pub fn flatten_with(self, convert: impl FnOnce(Error) -> E) -> E {
        match self.into_fault() {
            Fault::Own(error) => error,
            Fault::Library(error) => convert(error),
        }
    }

    /// The same failure, with the call's own error converted.
    pub fn map<F>(self, convert: impl FnOnce(E) -> F) -> Failure<F> {
        let (fault, summary) = *self.0;
        let fault = match fault {
            Fault::Own(error) => Fault::Own(convert(error)),
            Fault::Library(error) => Fault::Library(error),
        };
        Failure::new(fault, summary)
    }

    /// How long to wait before calling again, where that is known: the last
    /// pushback, the rest of the break, or the time until the budget has a token.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.1.retry_after
    }

    /// Whether the work may have been done. It is false only if no body started, or each
    /// ended with [proof](Verdict::proves_unsent), which `repeatable = false` does not trust.
    pub fn may_have_run(&self) -> bool {
        self.0.1.may_have_run
    }

    /// The attempts in order. Of more than 64, the first 32 and the latest 32.
    pub fn attempts(&self) -> &[AttemptRecord] {
        self.0.1.log.records()
    }

    /// How many attempts started, those left out of the log included.
    pub fn attempt_count(&self) -> u32 {
        self.0.1.attempt_count
    }

    fn describe(
        &self,
        f: &mut fmt::Formatter<'_>,
        own: fn(&E, &mut fmt::Formatter<'_>) -> fmt::Result,
    ) -> fmt::Result {
        match &self.0.0 {
            Fault::Own(error) => own(error, f)?,
            Fault::Library(error) => write!(f, "{error}")?,
        }
        match self.attempt_count() {
            0 => return Ok(()),
            1 => write!(f, " ({} after 1 attempt", self.reason())?,
            count => write!(f, " ({} after {count} attempts", self.reason())?,
        }
        match self.safeguard() {
            Some(safeguard) => write!(f, "; not retried, because {})", safeguard.explanation()),
            None => f.write_str(")"),
        }
    }
}

/// Lets the body of a function that returns `Failure<E>` use `?`.
impl<E> From<E> for Failure<E> {
    fn from(error: E) -> Self {
        Self::new(Fault::Own(error), Summary::unknown())
    }
}

impl<E: fmt::Debug> fmt::Debug for Failure<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Failure");
        match &self.0.0 {
            Fault::Own(error) => fields.field("error", error),
            Fault::Library(error) => fields.field("library_error", error),
        };
        fields
            .field("reason", &self.reason())
            .field("safeguard", &self.safeguard())
            .field("retry_after", &self.retry_after())
            .field("may_have_run", &self.may_have_run())
            .field("attempts", &self.attempts())
            .finish()
    }
}

impl<E: fmt::Display> fmt::Display for Failure<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.describe(f, E::fmt)
    }
}

/// `std::error::Error + 'static`, with a message for the `?` that needs it.
#[diagnostic::on_unimplemented(
    message = "`Failure<{Self}>` is not a `std::error::Error`, because `{Self}` is not one",
    label = "write `.map_err(nresilience::Failure::flatten)` first, which gives the `{Self}`"
)]
pub trait ErrorOrFlatten: std::error::Error + 'static {}

#[diagnostic::do_not_recommend]
impl<E: std::error::Error + 'static> ErrorOrFlatten for E {}

/// For any `E` that is a `std::error::Error`. anyhow's and eyre's are not, so there `?` needs
/// [`flatten`](Failure::flatten).
impl<E: ErrorOrFlatten> std::error::Error for Failure<E> {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(match &self.0.0 {
            Fault::Own(error) => error,
            Fault::Library(error) => error,
        })
    }
}

/// The verdict of the error inside.
impl<E: Classify> Classify for Failure<E> {
    fn verdict(&self) -> Verdict {
        match &self.0.0 {
            Fault::Own(error) => registered::verdict(error).in_error(),
            Fault::Library(error) => error.verdict(),
        }
    }

    fn __marker(&self) -> Option<&Marker> {
        match &self.0.0 {
            Fault::Own(error) => error.__marker(),
            Fault::Library(error) => error.__marker(),
        }
    }

    fn __text(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.describe(f, E::__text)
    }
}

/// The value of a call that ended in `Ok`, with why it stopped and its attempts.
///
/// From [`Run::report`](crate::Run::report). The reason need not be
/// `Succeeded`: a final 503 response is an `Ok` too.
#[derive(Clone, Debug)]
pub struct Report<T> {
    pub(crate) value: T,
    pub(crate) summary: Summary,
}

impl<T> Report<T> {
    /// The value.
    pub fn value(&self) -> &T {
        &self.value
    }

    /// Takes the value.
    pub fn into_value(self) -> T {
        self.value
    }

    /// Why the call made no further attempt.
    pub fn reason(&self) -> StopReason {
        self.summary.reason
    }

    /// As [`Failure::safeguard`], for a value that was classified as a failure.
    pub fn safeguard(&self) -> Option<Safeguard> {
        self.summary.safeguard
    }

    /// As [`Failure::retry_after`], for a value that was classified as a failure.
    pub fn retry_after(&self) -> Option<Duration> {
        self.summary.retry_after
    }

    /// The attempts in order. Of more than 64, the first 32 and the latest 32.
    pub fn attempts(&self) -> &[AttemptRecord] {
        self.summary.log.records()
    }

    /// How many attempts started, those left out of the log included.
    pub fn attempt_count(&self) -> u32 {
        self.summary.attempt_count
    }
}
