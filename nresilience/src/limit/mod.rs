//! Limiters: refusing or queueing work in this process, before it reaches a dependency.
//!
//! A caller first calls [`try_take`], which allocates nothing, and then if need be
//! [`wait`]. Each limiter has one `queue`, over a count in this process (`state`) or
//! in a store (`fleet`).

mod change;
mod claim;
#[cfg(feature = "redis")]
mod fleet;
mod grant;
mod per_key;
mod queue;
mod state;
mod status;
mod take;
mod waiter;

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
#[cfg(feature = "redis")]
use std::sync::Arc;
use std::sync::Mutex;
use std::time::Duration;

#[cfg(feature = "config")]
pub(crate) use change::Change;
pub use claim::{Claims, Limits, Weighted};
#[cfg(feature = "redis")]
pub(crate) use fleet::{Answer, Ledger, Notice, Reply, Request, Usage};
pub use grant::Grant;
pub use status::LimiterStatus;
pub(crate) use take::{take_one, try_take};
pub(crate) use waiter::{Caller, wait};

use crate::control::limiter::Rule;
use crate::invalid::Problems;
use crate::policy::keyed::Keyed;
use crate::sandbox::{PerSandbox, SandboxRef};
use crate::{Error, InvalidPolicy};
use change::Changes;
use grant::Refunds;
use state::State;

/// A limit on the rate or the concurrency of work.
///
/// Given to a call as its `limit`, it is asked inside each attempt, so retries
/// and hedges count too. Its refusal is self-imposed: the call backs off, and
/// neither the breaker nor the retry budget hears of it.
///
/// ```
/// use nresilience::{Limiter, Policy};
/// use std::{io, time::Duration};
///
/// static API: Policy = Policy::http().build();
/// static REQUESTS: Limiter = Limiter::per_second(50);
/// static TOKENS: Limiter = Limiter::per_window(90_000, Duration::from_secs(60)).queue(100);
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let prompt = "Summarise this.";
/// let call = API
///     .run(|| async { io::Result::Ok("A summary.") })
///     .limit([REQUESTS.weight(1), TOKENS.weight(prompt.len())]);
/// assert!(call.await.is_ok());
/// assert_eq!(TOKENS.in_use(), 15);
/// # }
/// ```
pub struct Limiter {
    /// As it was built. The kind stays, but the limit in force may be another.
    rule: Rule,
    has_own_burst: bool,
    changes: Mutex<Changes>,
    name: Option<&'static str>,
    owned_name: Option<Box<str>>,
    queue: u32,
    state: State,
    refunds: Refunds,
    /// Zero unless it is `per_key`.
    max_keys: u32,
    keys: Keyed<Self>,
    in_sandbox: PerSandbox<Self>,
    #[cfg(feature = "redis")]
    fleet: Option<Arc<fleet::Fleet>>,
}

impl Limiter {
    /// At most `permits` a second, with a burst of one second's worth.
    ///
    /// Callers that it refuses are told to return for different permits, up to
    /// 30 s ahead, so that they do not all come back at once.
    ///
    /// # Panics
    ///
    /// If `permits` is zero; in a `static`, at compile time. See [`try_per_second`](Self::try_per_second).
    #[track_caller]
    pub const fn per_second(permits: u32) -> Self {
        Self::new(checked(Rule::Rate {
            per_second: permits,
            burst: permits,
        }))
    }

    /// At most `permits` in any span of length `period`.
    ///
    /// # Panics
    ///
    /// If either is zero; in a `static`, at compile time. See [`try_per_window`](Self::try_per_window).
    #[track_caller]
    pub const fn per_window(permits: u32, period: Duration) -> Self {
        Self::new(checked(Rule::Window {
            quota: permits,
            period,
        }))
    }

    /// At most `permits` held at once.
    ///
    /// # Panics
    ///
    /// If `permits` is zero; in a `static`, at compile time. See [`try_concurrency`](Self::try_concurrency).
    #[track_caller]
    pub const fn concurrency(permits: u32) -> Self {
        Self::new(checked(Rule::Concurrency { limit: permits }))
    }

    /// A concurrency limit that finds its own level, from 20, between 4 and 200.
    ///
    /// After each round of one limit's worth of calls it falls by a tenth if even
    /// the fastest took twice the five-minute tenth percentile, and otherwise
    /// rises by one if the limit was reached.
    ///
    /// A dependency that answers slowly even at the least limit is slow for a
    /// reason of its own. Until it speeds up, for five minutes at most, rounds are
    /// compared with its pace there, and the limit doubles until one is slow.
    pub const fn adaptive() -> Self {
        Self::adaptive_between(4, 200)
    }

    /// As [`adaptive`](Self::adaptive), between other bounds.
    ///
    /// # Panics
    ///
    /// Unless `1 <= least <= most`; in a `static`, at compile time. See
    /// [`try_adaptive_between`](Self::try_adaptive_between).
    #[track_caller]
    pub const fn adaptive_between(least: u32, most: u32) -> Self {
        Self::new(checked(Rule::Adaptive { least, most }))
    }

    /// A rate that finds a server's unpublished limit from its throttles.
    ///
    /// It admits everything until the first throttle. From then on it keeps a little
    /// below the rate that the server has accepted, and while it is reached it
    /// rises, slowly at first, until the server throttles again.
    ///
    /// It hears the verdict of each attempt that it admits. A refusal in this process
    /// is no throttle.
    pub const fn adaptive_rate() -> Self {
        Self::new(Rule::AdaptiveRate { most: None })
    }

    /// [`per_second`](Self::per_second), for a value known only at run time.
    ///
    /// # Errors
    ///
    /// If `permits` is zero.
    pub fn try_per_second(permits: u32) -> Result<Self, InvalidPolicy> {
        Self::try_new(Rule::Rate {
            per_second: permits,
            burst: permits,
        })
    }

    /// [`per_window`](Self::per_window), for values known only at run time.
    ///
    /// # Errors
    ///
    /// If either is zero.
    pub fn try_per_window(permits: u32, period: Duration) -> Result<Self, InvalidPolicy> {
        Self::try_new(Rule::Window {
            quota: permits,
            period,
        })
    }

    /// [`concurrency`](Self::concurrency), for a value known only at run time.
    ///
    /// # Errors
    ///
    /// If `permits` is zero.
    pub fn try_concurrency(permits: u32) -> Result<Self, InvalidPolicy> {
        Self::try_new(Rule::Concurrency { limit: permits })
    }

    /// [`adaptive_between`](Self::adaptive_between), for values known only at run time.
    ///
    /// # Errors
    ///
    /// Unless `1 <= least <= most`.
    pub fn try_adaptive_between(least: u32, most: u32) -> Result<Self, InvalidPolicy> {
        Self::try_new(Rule::Adaptive { least, most })
    }

    /// How many permits of a [`per_second`](Self::per_second) limiter can be taken at once.
    ///
    /// # Panics
    ///
    /// If `permits` is zero, or the limiter is of another kind; in a `static`, at
    /// compile time. See [`try_burst`](Self::try_burst).
    #[must_use]
    #[track_caller]
    pub const fn burst(mut self, permits: u32) -> Self {
        self.write_burst(permits).refuse(None);
        self
    }

    /// [`burst`](Self::burst), for a value known only at run time.
    ///
    /// # Errors
    ///
    /// If `permits` is zero, or the limiter is of another kind.
    pub fn try_burst(mut self, permits: u32) -> Result<Self, InvalidPolicy> {
        self.write_burst(permits).into_result().map(|()| self)
    }

    const fn write_burst(&mut self, permits: u32) -> Problems {
        if let Rule::Rate { burst, .. } = &mut self.rule {
            (*burst, self.has_own_burst) = (permits, true);
        }
        let mut problems = Problems::new();
        self.rule.check_burst(permits, &mut problems);
        problems
    }

    /// Lets up to `length` callers wait their turn, first come first served,
    /// before any is refused. Default: 0.
    ///
    /// A call's wait ends in time for its attempt to run, and a caller whose permit
    /// cannot come by then is refused at once. The wait is not measured as latency,
    /// and running out of time in it is a refusal, not a failure.
    #[must_use]
    pub const fn queue(mut self, length: u32) -> Self {
        self.queue = length;
        self
    }

    /// The name in its refusals, events and metrics.
    #[must_use]
    pub const fn name(mut self, name: &'static str) -> Self {
        self.name = Some(name);
        self
    }

    /// Gives it a name that is known only at run time. It wins over [`name`](Self::name).
    #[must_use]
    pub fn with_name(mut self, name: impl Into<String>) -> Self {
        self.owned_name = Some(name.into().into());
        self
    }

    /// A claim on `weight` permits at once: tokens, bytes, rows.
    ///
    /// A weight that the limiter can never grant, or that is negative, is a
    /// permanent error of kind [`Overweight`](crate::ErrorKind::Overweight).
    #[inline]
    pub fn weight(&self, weight: impl TryInto<u64>) -> Weighted<'_> {
        Weighted::new(self, weight.try_into().unwrap_or(u64::MAX))
    }

    const fn new(rule: Rule) -> Self {
        Self {
            rule,
            has_own_burst: false,
            changes: Mutex::new(Changes::NONE),
            name: None,
            owned_name: None,
            queue: 0,
            state: State::new(true),
            refunds: Refunds::new(),
            max_keys: 0,
            keys: Keyed::new(),
            in_sandbox: PerSandbox::new(),
            #[cfg(feature = "redis")]
            fleet: None,
        }
    }

    fn try_new(rule: Rule) -> Result<Self, InvalidPolicy> {
        problems(&rule).into_result().map(|()| Self::new(rule))
    }

    /// Itself, or in a sandbox its stand-in. A claim asks once, so that a permit
    /// goes back to the limiter that it came from.
    #[inline]
    pub(crate) fn acting(&self) -> &Self {
        self.acting_in(&SandboxRef::current())
    }

    #[inline]
    pub(crate) fn acting_in(&self, sandbox: &SandboxRef) -> &Self {
        (self.in_sandbox.get(sandbox, || self.stand_in())).unwrap_or(self)
    }

    fn stand_in(&self) -> Self {
        Self {
            name: self.name,
            owned_name: self.owned_name.clone(),
            queue: self.queue,
            has_own_burst: self.has_own_burst,
            max_keys: self.max_keys,
            ..Self::new(self.rule)
        }
    }

    /// Whether its count is in a store.
    #[inline]
    fn is_shared(&self) -> bool {
        #[cfg(feature = "redis")]
        return self.fleet.is_some();
        #[cfg(not(feature = "redis"))]
        false
    }

    fn refusal(&self, retry_after: Option<Duration>) -> Error {
        match &self.owned_name {
            Some(name) => Error::refused(name.to_string(), retry_after),
            None => Error::refused(self.static_title(), retry_after),
        }
    }

    /// Whether a permit comes back when its work ends.
    #[inline]
    pub(crate) fn lends(&self) -> bool {
        self.rule.lends()
    }

    pub(crate) fn is_named(&self) -> bool {
        self.name.is_some() || self.owned_name.is_some()
    }

    pub(crate) fn title(&self) -> &str {
        self.owned_name.as_deref().unwrap_or(self.static_title())
    }

    fn static_title(&self) -> &'static str {
        self.name.unwrap_or(match self.rule {
            Rule::Rate { .. } | Rule::Window { .. } | Rule::AdaptiveRate { .. } => "a rate limiter",
            Rule::Concurrency { .. } | Rule::Adaptive { .. } => "a concurrency limiter",
        })
    }
}

const fn problems(rule: &Rule) -> Problems {
    let mut problems = Problems::new();
    rule.check(&mut problems);
    problems
}

#[track_caller]
const fn checked(rule: Rule) -> Rule {
    problems(&rule).refuse(None);
    rule
}

// Stated, so that no feature's fields can take them away. No user code runs under its locks.
impl UnwindSafe for Limiter {}
impl RefUnwindSafe for Limiter {}

impl fmt::Debug for Limiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Limiter")
            .field("name", &self.owned_name.as_deref().or(self.name))
            .field("rule", &self.acting().rule_in_force())
            .field("queue", &self.queue)
            .finish_non_exhaustive()
    }
}
