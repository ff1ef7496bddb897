//! Keeping one test's state from the others.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use tokio::runtime::Handle;

use super::{Faults, Recorder};
use crate::sandbox::{Rule, SandboxState};
use crate::sync::lock;

/// Fresh state for one test, whatever `static`s it shares with others.
///
/// From [`start`](Self::start) until its tokio runtime shuts down, the test and
/// every task on that runtime see breakers, budgets, latency estimates,
/// limiters, configuration overrides and a [drain](crate::drain) latch of their
/// own. This value is only a handle: dropping it changes nothing.
///
/// ```
/// use nresilience::testing::Sandbox;
/// use nresilience::{BreakerState, Policy};
///
/// static SEARCH: Policy = Policy::http().build();
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// SEARCH.isolate().unwrap(); // As another test might.
///
/// Sandbox::start().no_delays();
/// assert_eq!(SEARCH.status().breaker(), Some(BreakerState::Closed));
/// # }
/// ```
///
/// A plain thread is outside the sandbox unless it
/// [enters](tokio::runtime::Handle::enter) the runtime. A call or a permit stays
/// with the state under which it was made.
///
/// A policy or limiter keeps the state that it had in each sandbox until it is
/// itself dropped, so a `static` grows by that much for each test that uses it.
#[derive(Clone)]
pub struct Sandbox {
    pub(super) state: Arc<SandboxState>,
}

impl Sandbox {
    /// Gives the current runtime fresh state. Calling it again starts afresh,
    /// without the options, faults and recorders of the last.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    #[track_caller]
    pub fn start() -> Self {
        let Ok(runtime) = Handle::try_current() else {
            panic!("a sandbox belongs to a tokio runtime: start it inside a `#[tokio::test]`");
        };
        Self {
            state: SandboxState::install(&runtime),
        }
    }

    /// Skips the waits between attempts, pushbacks included, and the pause
    /// before a rejection: for a test on the real clock.
    ///
    /// Each is still decided and announced at its full length. Timeouts, breaks
    /// and limiters take the time that they always do.
    pub fn no_delays(self) -> Self {
        self.state.no_delays.store(true, Ordering::Relaxed);
        self
    }

    /// Allows every call one attempt, so no retry and no hedge.
    pub fn one_attempt(self) -> Self {
        self.state.one_attempt.store(true, Ordering::Relaxed);
        self
    }

    /// Makes jitter the same in every run that draws it in the same order, as
    /// one on a paused current-thread runtime does.
    pub fn seed(self, seed: u64) -> Self {
        lock(&self.state.jitter).seed(seed);
        self
    }

    /// Subjects the attempts of every policy called `policy` to `faults`, from
    /// now on, in place of any that it had. `Faults::new()` ends them.
    ///
    /// A function on a preset is called by its path, unless it has a `name`.
    ///
    /// # Panics
    ///
    /// At the 65,536th name.
    #[track_caller]
    pub fn inject(&self, policy: impl Into<String>, faults: Faults) {
        self.state.set_rule(Rule::new(policy.into(), faults));
    }

    /// Records the events of every policy from now on. Their own listeners still hear them.
    #[must_use]
    pub fn record(&self) -> Recorder {
        Recorder::listening_to(&self.state)
    }
}

impl fmt::Debug for Sandbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sandbox")
            .field("no_delays", &self.state.no_delays)
            .field("one_attempt", &self.state.one_attempt)
            .finish_non_exhaustive()
    }
}
