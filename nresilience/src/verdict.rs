//! What the result of an attempt means.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::num::NonZeroU64;
use std::time::Duration;

/// The four things that a result can mean. There will never be a fifth.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub enum VerdictKind {
    /// The dependency did its job.
    Ok,
    /// The dependency failed, and may not fail again.
    Transient,
    /// The dependency, or this process, asked for less traffic.
    Throttled,
    /// Another attempt would end the same way.
    Permanent,
}

/// What a result means for the retry loop, the breaker and the budget.
///
/// | Verdict | Retried | Backoff curve | Breaker | Budget |
/// |---|---|---|---|---|
/// | [`OK`](Self::OK) | no | | success | deposit |
/// | [`TRANSIENT`](Self::TRANSIENT) | yes | short | failure | a retry spends |
/// | [`throttled()`](Self::throttled) | yes | long | no evidence | a retry spends |
/// | [`refused()`](Self::refused) | yes | long | no evidence | untouched |
/// | [`PERMANENT`](Self::PERMANENT) | no | | success | untouched |
///
/// ```
/// use nresilience::{Verdict, VerdictKind};
/// use std::time::Duration;
///
/// let busy = Verdict::refused().after(Duration::from_millis(200));
/// assert_eq!(busy.kind(), VerdictKind::Throttled);
/// assert!(busy.is_self_imposed());
/// assert_eq!(busy.retry_after(), Some(Duration::from_millis(200)));
/// ```
#[derive(Clone, Copy)]
#[must_use]
pub struct Verdict(NonZeroU64);

// From the lowest bit: the kind (1 to 7), a flag, a note of the library's, another flag,
// then the pushback in nanoseconds plus one, where zero is no pushback.
const KIND: u64 = 0b111;
const PERMANENT: u64 = 4;
const REFUSED: u64 = 5;
/// Two kinds that are permanent because the server says not to retry. With the second it failed.
const DECLINED: u64 = 6;
const FINAL_FAILURE: u64 = 7;
const NOT_CARRIED_OUT: u64 = 1 << 3;
const NOTE: u64 = 0b11 << 4;
/// A permanent verdict that is only a default, or another for running out of time.
const SPECIAL: u64 = 1 << 4;
const LOCAL: u64 = 2 << 4;
const HELD: u64 = 3 << 4;
/// The same note, on a transient verdict.
const NO_TIMEOUT: u64 = HELD;
const RETRIES_SPENT: u64 = 1 << 6;
const PUSHBACK_SHIFT: u32 = 7;
const PUSHBACK_SATURATED: u64 = u64::MAX >> PUSHBACK_SHIFT;

impl Verdict {
    /// The dependency did its job. From `admit`: let the attempt run.
    pub const OK: Self = Self::from_bits(1);
    /// The dependency failed, and another attempt may succeed.
    pub const TRANSIENT: Self = Self::from_bits(2);
    /// Another attempt would end the same way.
    pub const PERMANENT: Self = Self::from_bits(PERMANENT);
    /// Permanent only because nothing in an erased error has a verdict.
    pub(crate) const UNCLASSIFIED: Self = Self::from_bits(PERMANENT | SPECIAL);
    /// Transient because the time that the dependency was given ran out.
    #[cfg(feature = "http")]
    pub(crate) const OUT_OF_TIME: Self = Self::TRANSIENT.out_of_time();

    /// The dependency asked for less traffic, as with a 429.
    pub const fn throttled() -> Self {
        Self::from_bits(3)
    }

    /// This process refused: a limiter, a lock or a load shedder.
    ///
    /// It backs off like throttling, but it is no evidence against the
    /// dependency and costs no retry budget.
    pub const fn refused() -> Self {
        Self::from_bits(REFUSED)
    }

    /// Adds a pushback: the wait that replaces the backoff curve.
    ///
    /// A pushback of more than four years saturates to [`Duration::MAX`].
    pub const fn after(self, pushback: Duration) -> Self {
        let nanos = pushback.as_nanos() + 1;
        let stored = if nanos < PUSHBACK_SATURATED as u128 {
            nanos as u64
        } else {
            PUSHBACK_SATURATED
        };
        let flags = self.0.get() & ((1 << PUSHBACK_SHIFT) - 1);
        Self::from_bits(flags | stored << PUSHBACK_SHIFT)
    }

    /// Which of the four kinds this is.
    #[inline]
    pub const fn kind(self) -> VerdictKind {
        match self.0.get() & KIND {
            1 => VerdictKind::Ok,
            2 => VerdictKind::Transient,
            3 | REFUSED => VerdictKind::Throttled,
            _ => VerdictKind::Permanent,
        }
    }

    /// Whether this process refused, rather than the dependency.
    pub const fn is_self_imposed(self) -> bool {
        self.0.get() & KIND == REFUSED
    }

    /// The pushback, if there is one.
    pub const fn retry_after(self) -> Option<Duration> {
        match self.0.get() >> PUSHBACK_SHIFT {
            0 => None,
            PUSHBACK_SATURATED => Some(Duration::MAX),
            stored => Some(Duration::from_nanos(stored - 1)),
        }
    }

    #[inline]
    pub(crate) const fn is_ok(self) -> bool {
        matches!(self.kind(), VerdictKind::Ok)
    }

    /// The verdict of an error that has this one, or holds a value that has. An error
    /// is never a success, though a 404 is one as a response.
    #[inline]
    pub(crate) const fn in_error(self) -> Self {
        if self.is_ok() { Self::PERMANENT } else { self }
    }

    /// As [`after`](Self::after), if there is a pushback.
    pub const fn after_any(self, pushback: Option<Duration>) -> Self {
        match pushback {
            Some(pushback) => self.after(pushback),
            None => self,
        }
    }

    /// Says that the work is known not to have been done, as after a failed connect,
    /// so that a call with `repeatable = "if_unsent"` is retried.
    ///
    /// A refusal says so already, and a throttle alone does not. Comparing verdicts ignores it.
    pub const fn not_carried_out(self) -> Self {
        Self::from_bits(self.0.get() | NOT_CARRIED_OUT)
    }

    /// Whether it proves that the work was not carried out: it is a refusal, or has
    /// [`not_carried_out`](Self::not_carried_out).
    pub const fn proves_unsent(self) -> bool {
        !self.is_ok() && (self.is_self_imposed() || self.0.get() & NOT_CARRIED_OUT != 0)
    }

    /// The same, for a request that came after others which may have been carried out.
    #[cfg(any(feature = "http", feature = "redis"))]
    pub(crate) const fn without_proof(self) -> Self {
        match self.is_self_imposed() {
            true => Self::throttled().after_any(self.retry_after()),
            false => Self::from_bits(self.0.get() & !NOT_CARRIED_OUT),
        }
    }

    /// The same, from a server that says not to retry. Its reason may be that it has done a
    /// part of the work, so it proves nothing.
    #[cfg(any(feature = "http", feature = "testing", test))]
    pub(crate) const fn declined(self, server_failed: bool) -> Self {
        let kind = if server_failed {
            FINAL_FAILURE
        } else {
            DECLINED
        };
        Self::from_bits(kind | if self.is_out_of_time() { SPECIAL } else { 0 })
    }

    /// The same, from a server that says only that a call of its own has used up its retries.
    /// The machine takes that as it would from a nested call.
    #[cfg(any(feature = "http", feature = "testing", test))]
    pub(crate) const fn with_retries_spent(self) -> Self {
        Self::from_bits(self.0.get() | RETRIES_SPENT)
    }

    pub(crate) const fn has_retries_spent(self) -> bool {
        self.0.get() & RETRIES_SPENT != 0
    }

    /// Says of a transient failure that no timeout caused it, so neither did a slow caller.
    pub(crate) const fn no_timeout(self) -> Self {
        match self.kind() {
            VerdictKind::Transient => Self::from_bits(self.0.get() & !NOTE | NO_TIMEOUT),
            _ => self,
        }
    }

    /// Whether it is a failure that is known not to come of a timeout.
    pub(crate) const fn is_no_timeout(self) -> bool {
        match self.kind() {
            VerdictKind::Transient => self.0.get() & NOTE == NO_TIMEOUT,
            _ => self.is_final_failure() && !self.is_out_of_time(),
        }
    }

    /// Says that a call has ended with it by its own doing, so that it is no news of a dependency.
    pub(crate) const fn local(self) -> Self {
        Self::from_bits(self.0.get() & !NOTE | LOCAL)
    }

    /// Says that it comes of running out of time.
    pub(crate) const fn out_of_time(self) -> Self {
        Self::from_bits(self.0.get() & !NOTE | SPECIAL)
    }

    /// Says of a throttled response that a quota hold keeps back its retry.
    #[cfg(any(feature = "reqwest", feature = "tower"))]
    pub(crate) const fn held(self) -> Self {
        match self.kind() {
            VerdictKind::Throttled => Self::from_bits(self.0.get() & !NOTE | HELD),
            _ => self,
        }
    }

    pub(crate) const fn is_held(self) -> bool {
        self.0.get() & NOTE == HELD && matches!(self.kind(), VerdictKind::Throttled)
    }

    pub(crate) const fn without_pushback(self) -> Self {
        Self::from_bits(self.0.get() & ((1 << PUSHBACK_SHIFT) - 1))
    }

    pub(crate) const fn is_local(self) -> bool {
        self.0.get() & NOTE == LOCAL
    }

    pub(crate) const fn is_final_failure(self) -> bool {
        self.0.get() & KIND == FINAL_FAILURE
    }

    pub(crate) const fn is_declined(self) -> bool {
        self.0.get() & KIND >= DECLINED
    }

    #[allow(dead_code, reason = "some sets of features never ask")]
    pub(crate) const fn is_unclassified(self) -> bool {
        self.0.get() & (KIND | NOTE) == PERMANENT | SPECIAL
    }

    pub(crate) const fn is_out_of_time(self) -> bool {
        self.0.get() & NOTE == SPECIAL && self.0.get() & KIND != PERMANENT
    }

    /// The bits that a user can see. Equality ignores the rest.
    const fn visible(self) -> u64 {
        let bits = self.0.get() & !(NOT_CARRIED_OUT | NOTE | RETRIES_SPENT);
        match self.is_declined() {
            true => bits & !KIND | PERMANENT,
            false => bits,
        }
    }

    const fn from_bits(bits: u64) -> Self {
        match NonZeroU64::new(bits) {
            Some(bits) => Self(bits),
            // Every caller passes a kind, and no kind is zero.
            None => Self(NonZeroU64::MIN),
        }
    }
}

/// [`Verdict::OK`], which is not self-imposed.
impl Default for Verdict {
    fn default() -> Self {
        Self::OK
    }
}

impl PartialEq for Verdict {
    fn eq(&self, other: &Self) -> bool {
        self.visible() == other.visible()
    }
}

impl Eq for Verdict {}

impl Hash for Verdict {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.visible().hash(state);
    }
}

impl fmt::Debug for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Verdict")
            .field("kind", &self.kind())
            .field("self_imposed", &self.is_self_imposed())
            .field("retry_after", &self.retry_after())
            .finish()
    }
}

/// `ok`, `transient`, `throttled`, `refused` or `permanent`.
impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_self_imposed() {
            f.pad("refused")
        } else {
            self.kind().fmt(f)
        }
    }
}

impl VerdictKind {
    pub(crate) const fn as_str(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Transient => "transient",
            Self::Throttled => "throttled",
            Self::Permanent => "permanent",
        }
    }
}

/// The name in lower case.
impl fmt::Display for VerdictKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
