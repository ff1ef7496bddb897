//! What the library itself reports.

use std::borrow::Cow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fmt, io};

use crate::{Classify, Verdict};

/// A failure that the library reports: a timeout, an open breaker, a refusal.
///
/// A call gives one only when its last attempt produced no result of its own.
/// Give your error type a variant for it, with `#[from]`.
///
/// ```
/// use nresilience::{Classify, Error, ErrorKind};
/// use std::time::Duration;
///
/// let error = Error::refused("lease", Some(Duration::from_secs(2)));
/// assert_eq!(error.kind(), ErrorKind::Refused);
/// assert!(error.verdict().is_self_imposed());
/// assert_eq!(error.to_string(), "refused in this process by lease; retry after 2s");
/// ```
#[derive(Clone)]
pub struct Error(Box<Marker>);

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The attempt ran into `attempt_timeout`, the measured `ceiling`, or a stream's `idle_timeout`.
    AttemptTimeout,
    /// The call ran into its own deadline, an inherited one, or the end of a drain.
    DeadlineExceeded,
    /// The breaker is open or isolated, or has no room for another probe.
    BreakerOpen,
    /// This process refused the attempt: a limiter, or `admit`.
    Refused,
    /// `admit` gave a verdict that is neither Ok nor a refusal.
    NotAdmitted,
    /// The weight of a permit is more than its limiter can ever grant.
    Overweight,
    /// A test injected the failure, with the `testing` feature.
    Injected,
    /// The work must not happen twice, and another attempt of an enclosing call reached
    /// it first: a racing copy, or a task spawned with [`inherit`](crate::inherit).
    AlreadyStarted,
    /// [`failover`](crate::Policy::failover) was given no targets.
    NoTargets,
}

/// The content of an [`Error`], and also its `source()`.
///
/// `#[error(transparent)]` hides an error from the chain of sources but keeps
/// its source, so this is what a search of the chain looks for.
#[derive(Clone, Debug)]
pub struct Marker {
    cause: Cause,
    policy: Option<Box<str>>,
    retry_after: Option<Duration>,
    may_have_run: Flag,
    /// Whether the attempt that it ended showed anything of a dependency.
    is_evidence: bool,
    /// Whether it is a refusal that a retry would come too late to mend.
    out_of_time: bool,
    /// What the caller can do about it.
    remedy: Option<&'static str>,
}

/// Can be set through a shared reference, which is all that a chain of sources gives.
#[derive(Debug)]
struct Flag(AtomicBool);

impl Flag {
    fn get(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

impl Clone for Flag {
    fn clone(&self) -> Self {
        Self(AtomicBool::new(self.get()))
    }
}

#[derive(Clone, Debug)]
pub(crate) enum Cause {
    AttemptTimeout(Duration),
    Ceiling(Duration),
    IdleTimeout(Duration),
    Deadline(Duration),
    InheritedDeadline,
    GraceOver,
    BreakerOpen,
    BreakerIsolated,
    Refused(Cow<'static, str>),
    AlreadyStarted,
    NoTargets,
    NotAdmitted(Verdict),
    #[allow(dead_code, reason = "only a sandbox makes one")]
    Injected(Verdict),
    Overweight {
        limiter: Box<str>,
        weight: u64,
        capacity: u32,
    },
}

// By hand, since thiserror would add a second to a clean build with the default features.
impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AttemptTimeout(time) => write!(f, "the attempt timed out after {time:?} (set by `attempt_timeout`)"),
            Self::Ceiling(time) => write!(f, "the attempt was given up after {time:?}, far above the usual latency (set by `ceiling`)"),
            Self::IdleTimeout(time) => write!(f, "the stream gave no item for {time:?} (set by `idle_timeout`)"),
            Self::Deadline(time) => write!(f, "the call ran out of time after {time:?} (set by `deadline`)"),
            Self::InheritedDeadline => f.write_str("the deadline inherited from the caller passed (followed by `ambient_deadline`)"),
            Self::GraceOver => f.write_str("the grace period of the shutdown ran out (set by `drain`)"),
            Self::BreakerOpen => f.write_str("the circuit breaker is open"),
            Self::BreakerIsolated => f.write_str("the circuit breaker is isolated until it is reset"),
            Self::Refused(name) => write!(f, "refused in this process by {name}"),
            Self::AlreadyStarted => f.write_str("this work must not happen twice, and another attempt of an enclosing call has started it"),
            Self::NoTargets => f.write_str("`failover` was given no targets"),
            Self::NotAdmitted(verdict) => write!(f, "`admit` stopped the attempt as {verdict}"),
            Self::Injected(verdict) => write!(f, "a failure injected by a test ({verdict})"),
            Self::Overweight { limiter, weight, capacity } => write!(f, "a weight of {weight} can never fit {limiter}, which holds at most {capacity}"),
        }
    }
}

impl Error {
    /// A refusal by a limiter, lock or load shedder of your own, called `name`.
    ///
    /// However your error type wraps it, the executor treats it as
    /// [`Verdict::refused`], with `retry_after` as the pushback.
    pub fn refused(name: impl Into<Cow<'static, str>>, retry_after: Option<Duration>) -> Self {
        let mut error = Self::new(Cause::Refused(name.into()));
        error.0.retry_after = retry_after;
        error
    }

    /// The library's error at any depth inside `error`: in anyhow, eyre, a box, `io::Error`,
    /// `sqlx::Error`, a [`Failure`](crate::Failure) or a derived type.
    ///
    /// Pass an error that is not [`Classify`](trait@Classify) as `&dyn std::error::Error`.
    ///
    /// ```
    /// use nresilience::{Error, ErrorKind};
    ///
    /// let wrapped = std::io::Error::from(Error::refused("lease", None));
    /// let erased: Box<dyn std::error::Error> = wrapped.into();
    /// assert_eq!(Error::find(&erased).unwrap().kind(), ErrorKind::Refused);
    /// ```
    pub fn find<E: Classify + ?Sized>(error: &E) -> Option<Self> {
        error.__marker().map(Self::from_marker)
    }

    pub(crate) fn from_marker(marker: &Marker) -> Self {
        Self(Box::new(marker.clone()))
    }

    /// What happened.
    pub fn kind(&self) -> ErrorKind {
        match self.0.cause {
            Cause::AttemptTimeout(_) | Cause::Ceiling(_) | Cause::IdleTimeout(_) => {
                ErrorKind::AttemptTimeout
            }
            Cause::Deadline(_) | Cause::InheritedDeadline | Cause::GraceOver => {
                ErrorKind::DeadlineExceeded
            }
            Cause::BreakerOpen | Cause::BreakerIsolated => ErrorKind::BreakerOpen,
            Cause::Refused(_) => ErrorKind::Refused,
            Cause::AlreadyStarted => ErrorKind::AlreadyStarted,
            Cause::NoTargets => ErrorKind::NoTargets,
            Cause::NotAdmitted(_) => ErrorKind::NotAdmitted,
            Cause::Overweight { .. } => ErrorKind::Overweight,
            Cause::Injected(_) => ErrorKind::Injected,
        }
    }

    /// The name of the policy whose call gave it, or of the innermost of several.
    /// `None` until a call has.
    pub fn policy(&self) -> Option<&str> {
        self.0.policy.as_deref()
    }

    /// How long to wait before calling again, where that is known.
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.retry_after
    }

    /// Whether any attempt of the call may have reached the dependency.
    ///
    /// Inside your own error, it also speaks for each `#[resilient]` function that has
    /// returned it: a refusal that follows a write says true.
    pub fn may_have_run(&self) -> bool {
        self.0.may_have_run.get()
    }

    pub(crate) fn new(cause: Cause) -> Self {
        Self(Box::new(Marker {
            may_have_run: Flag(AtomicBool::new(matches!(cause, Cause::AlreadyStarted))),
            cause,
            policy: None,
            retry_after: None,
            is_evidence: false,
            out_of_time: false,
            remedy: None,
        }))
    }

    pub(crate) fn out_of_time(mut self, out_of_time: bool) -> Self {
        self.0.out_of_time = out_of_time;
        self
    }

    /// Gives a refusal that names no wait this one.
    #[cfg(feature = "tower")]
    pub(crate) fn or_retry_after(mut self, wait: Duration) -> Self {
        if self.kind() == ErrorKind::Refused {
            self.0.retry_after = self.0.retry_after.filter(|it| !it.is_zero()).or(Some(wait));
        }
        self
    }

    pub(crate) fn cause(&self) -> &Cause {
        &self.0.cause
    }

    #[cfg(any(feature = "reqwest", feature = "tower"))]
    pub(crate) fn set_remedy(&mut self, remedy: &'static str) {
        self.0.remedy = Some(remedy);
    }

    pub(crate) fn set_evidence(&mut self, is_evidence: bool) {
        self.0.is_evidence = is_evidence;
    }

    /// Adds what is known only when the call ends. An error that passes through
    /// several calls keeps the name of the innermost.
    pub(crate) fn complete(&mut self, policy: &str, retry_after: Option<Duration>, ran: bool) {
        self.0.policy.get_or_insert_with(|| policy.into());
        self.0.retry_after = retry_after.or(self.0.retry_after);
        self.0.pass_through(ran);
    }
}

impl fmt::Display for Marker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("reported by nresilience, not by the dependency")
    }
}

impl std::error::Error for Marker {}

impl Marker {
    /// Its verdict, if it is a refusal.
    pub fn refusal(&self) -> Option<Verdict> {
        Some(self.verdict()).filter(|verdict| verdict.is_self_imposed())
    }

    /// It leaves a call, whose work may have been done if `ran`.
    pub(crate) fn pass_through(&self, ran: bool) {
        if ran {
            self.may_have_run.0.store(true, Ordering::Relaxed);
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(policy) = &self.0.policy {
            write!(f, "{policy}: ")?;
        }
        self.0.cause.fmt(f)?;
        if let Some(remedy) = self.0.remedy {
            write!(f, "; {remedy}")?;
        }
        match self.0.retry_after.filter(|wait| !wait.is_zero()) {
            Some(wait) => write!(f, "; retry after {:?}", Rounded(wait)),
            None => Ok(()),
        }
    }
}

/// A wait as people read it: rounded up to a millisecond.
struct Rounded(Duration);

impl fmt::Debug for Rounded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match u64::try_from(self.0.as_nanos().div_ceil(1_000_000)) {
            Ok(millis) => write!(f, "{:?}", Duration::from_millis(millis)),
            Err(_) => f.write_str("a very long time"),
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Error")
            .field("kind", &self.kind())
            .field("message", &format_args!("{self}"))
            .field("may_have_run", &self.may_have_run())
            .finish()
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&*self.0)
    }
}

/// Transient for a timeout, and a refusal for a rejection, so that a queue
/// consumer that asks for the verdict requeues its message in an outage.
impl Classify for Error {
    fn verdict(&self) -> Verdict {
        self.0.verdict()
    }

    fn __marker(&self) -> Option<&Marker> {
        Some(&self.0)
    }

    fn __text(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Classify for Marker {
    fn verdict(&self) -> Verdict {
        let verdict = match self.cause {
            Cause::AttemptTimeout(_)
            | Cause::Ceiling(_)
            | Cause::IdleTimeout(_)
            | Cause::Deadline(_)
            | Cause::InheritedDeadline
            | Cause::GraceOver => Verdict::TRANSIENT,
            Cause::BreakerOpen | Cause::BreakerIsolated | Cause::Refused(_) => {
                Verdict::refused().after_any(self.retry_after)
            }
            Cause::NotAdmitted(verdict) => verdict,
            Cause::Injected(verdict) => verdict.in_error(),
            Cause::Overweight { .. } | Cause::AlreadyStarted | Cause::NoTargets => {
                Verdict::PERMANENT
            }
        };
        match self.policy.is_some() && !self.is_evidence {
            true => verdict.local(),
            false if self.out_of_time => verdict.out_of_time(),
            false => verdict,
        }
    }

    fn __marker(&self) -> Option<&Marker> {
        Some(self)
    }
}

/// A timeout becomes `TimedOut` and a rejection `ResourceBusy`. The original is
/// the `get_ref()` of the result.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let kind = match error.kind() {
            ErrorKind::AttemptTimeout | ErrorKind::DeadlineExceeded => io::ErrorKind::TimedOut,
            ErrorKind::BreakerOpen | ErrorKind::Refused => io::ErrorKind::ResourceBusy,
            ErrorKind::Overweight | ErrorKind::NoTargets => io::ErrorKind::InvalidInput,
            ErrorKind::NotAdmitted | ErrorKind::AlreadyStarted | ErrorKind::Injected => {
                io::ErrorKind::Other
            }
        };
        Self::new(kind, error)
    }
}
