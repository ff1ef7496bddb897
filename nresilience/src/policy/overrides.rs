//! The settings of one call, which an attribute may lay over a shared policy.

use std::time::Duration;

use crate::Backoff;
use crate::control::{exceeds, is_zero, or, raised};
use crate::elapsed::Elapsed;
use crate::invalid::Problems;
use crate::repeatable::Repeatable;
use crate::timestamp::nanos;

const DEADLINE: Duration = Duration::from_secs(30);
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(10);

/// The per-call settings, each as written or unset.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct Overrides {
    pub(crate) attempts: Option<u32>,
    pub(crate) deadline: Option<Duration>,
    pub(crate) attempt_timeout: Option<Duration>,
    pub(crate) backoff: Backoff,
    pub(crate) repeatable: Option<Repeatable>,
    pub(crate) retry_nested: Option<bool>,
}

/// When the call and its first attempt must end.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bounds {
    pub(crate) deadline: Elapsed,
    pub(crate) attempt_timeout: Elapsed,
    /// Whether nobody wrote the attempt timeout, which then only makes room for a retry.
    pub(crate) timeout_is_preset: bool,
}

/// Defines the setters of the per-call settings, which live at `self.$path`.
macro_rules! per_call_setters {
    ($($path:ident).*) => {
        /// How many attempts a call may make, the first and any hedges included. Default: 3.
        pub const fn attempts(mut self, attempts: u32) -> Self {
            self$(.$path)*.attempts = Some(attempts);
            self
        }

        /// The time for the whole call, delays included. [`Duration::MAX`] is no bound.
        ///
        /// Default: 30 s, unless `attempt_timeout` is set. Setting either bound
        /// removes the default of the other.
        pub const fn deadline(mut self, deadline: Duration) -> Self {
            self$(.$path)*.deadline = Some(deadline);
            self
        }

        /// The time for one attempt. [`Duration::MAX`] is no bound.
        ///
        /// Default: 10 s, unless `deadline` is set.
        pub const fn attempt_timeout(mut self, timeout: Duration) -> Self {
            self$(.$path)*.attempt_timeout = Some(timeout);
            self
        }

        /// The delay between attempts.
        pub const fn backoff(mut self, backoff: Backoff) -> Self {
            self$(.$path)*.backoff = backoff;
            self
        }

        /// Retries at once. A pushback is still honoured.
        pub const fn no_backoff(self) -> Self {
            self.backoff(Backoff::OFF)
        }

        /// Whether the work may be done twice. Default: `true`.
        ///
        /// With `false`, a call is retried only after a throttle, a refusal or a
        /// failed HTTP connect, never after a timeout or another transient
        /// failure, and is never hedged.
        pub const fn repeatable(mut self, repeatable: bool) -> Self {
            self$(.$path)*.repeatable = Some($crate::repeatable::Repeatable::from_bool(repeatable));
            self
        }

        /// Starts the body again only after a verdict that proves that the work was
        /// not carried out. It is `repeatable = "if_unsent"` in the attribute.
        pub const fn repeatable_if_unsent(mut self) -> Self {
            self$(.$path)*.repeatable = Some($crate::repeatable::Repeatable::IfUnsent);
            self
        }

        /// Whether to retry an attempt in which the last call had itself retried,
        /// been rejected or declined to repeat its work. Default: `false`, so
        /// that nested calls do not multiply their attempts.
        pub const fn retry_nested(mut self, retry_nested: bool) -> Self {
            self$(.$path)*.retry_nested = Some(retry_nested);
            self
        }
    };
}

pub(super) use per_call_setters;

impl Overrides {
    /// Nothing written.
    pub const fn new() -> Self {
        Self {
            attempts: None,
            deadline: None,
            attempt_timeout: None,
            backoff: Backoff::new(),
            repeatable: None,
            retry_nested: None,
        }
    }

    per_call_setters!();

    /// `repeatable`, and nothing else.
    pub(crate) fn only_repeatable(repeatable: Repeatable) -> &'static Self {
        match repeatable {
            Repeatable::Always => &const { Self::new().repeatable(true) },
            Repeatable::IfUnsent => &const { Self::new().repeatable_if_unsent() },
            Repeatable::Never => &const { Self::new().repeatable(false) },
        }
    }

    /// Panics with the first problem that blames `key`.
    #[track_caller]
    pub const fn __check(&self, key: &str) {
        let mut problems = Problems::new();
        self.check(&mut problems);
        problems.refuse(Some(key));
    }

    /// Inlined, so that a call which reads one key of the result works out only that.
    #[inline(always)]
    pub(crate) const fn over(&self, base: &Self) -> Self {
        let inherited = raised(base.deadline, finite(self.attempt_timeout));
        Self {
            attempts: or(self.attempts, base.attempts),
            deadline: or(self.deadline, inherited),
            attempt_timeout: or(self.attempt_timeout, base.attempt_timeout),
            backoff: self.backoff.over(&base.backoff),
            repeatable: or(self.repeatable, base.repeatable),
            retry_nested: or(self.retry_nested, base.retry_nested),
        }
    }

    /// As [`over`](Self::over), for a configuration: it changes the keys that it
    /// names, so setting one bound does not remove the default of the other.
    #[cold]
    pub(super) fn amend(&self, code: &Self) -> Self {
        let mut code = *code;
        if code.deadline.is_none() && code.attempt_timeout.is_none() {
            (code.deadline, code.attempt_timeout) = (Some(DEADLINE), Some(ATTEMPT_TIMEOUT));
        }
        self.over(&code)
    }

    pub(crate) const fn bounds(&self) -> Bounds {
        const fn bound(written: Option<Duration>) -> Elapsed {
            match written {
                Some(duration) => Elapsed::at(duration),
                None => Elapsed::NEVER,
            }
        }
        let (deadline, attempt_timeout) = match (self.deadline, self.attempt_timeout) {
            (None, None) => (Some(DEADLINE), Some(ATTEMPT_TIMEOUT)),
            written => written,
        };
        Bounds {
            deadline: bound(deadline),
            attempt_timeout: bound(attempt_timeout),
            timeout_is_preset: self.deadline.is_none() && self.attempt_timeout.is_none(),
        }
    }

    pub(crate) const fn check(&self, problems: &mut Problems) {
        problems.add_if(
            matches!(self.attempts, Some(0)),
            "attempts",
            "`attempts` counts the first attempt too, so it must be at least 1; 1 means no retries",
        );
        problems.add_if(
            is_zero(self.deadline),
            "deadline",
            r#"a zero `deadline` fails every call; for no deadline write "none", or `Duration::MAX`"#,
        );
        problems.add_if(
            is_zero(self.attempt_timeout),
            "attempt_timeout",
            r#"a zero `attempt_timeout` fails every attempt; for no timeout write "none", or `Duration::MAX`"#,
        );
        problems.add_if(
            exceeds(finite(self.attempt_timeout), self.deadline) && !is_zero(self.deadline),
            "attempt_timeout",
            "`attempt_timeout` is longer than `deadline`, so it never applies: shorten it, remove it, or lengthen `deadline`",
        );
        self.backoff.check(problems);
    }
}

const fn finite(written: Option<Duration>) -> Option<Duration> {
    match written {
        Some(duration) if nanos(duration) < i64::MAX => written,
        _ => None,
    }
}
