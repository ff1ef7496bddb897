//! Policies: their settings, and the state that their calls share.

mod builder;
mod check;
mod controls;
mod key_id;
pub(crate) mod keyed;
mod latency;
mod listeners;
mod plan;
mod presets;
mod resolved;
mod revision;
mod sampling;
mod shared;
#[cfg(any(feature = "metrics", feature = "tracing"))]
mod slot;
mod state;
mod status;
mod waiting;

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

pub use builder::PolicyBuilder;
pub(crate) use key_id::KeyId;
pub use plan::{KeyState, Plan};
pub(crate) use shared::Shared;
pub(crate) use state::State;
pub use status::PolicyStatus;

pub use crate::settings::Overrides;
use crate::{Event, time};
use listeners::Listeners;
use resolved::Settings;

/// How to call one dependency, with the breaker and budget that its calls share.
///
/// A policy remembers, so keep it for as long as the dependency is in use:
/// in a `static`, or in the client that it protects.
///
/// ```
/// use nresilience::{Breaker, Failure, Policy};
/// use std::{io, time::Duration};
///
/// static PAYMENTS: Policy = Policy::http()
///     .name("payments")
///     .attempts(4)
///     .deadline(Duration::from_secs(5))
///     .attempt_timeout(Duration::from_secs(2))
///     .breaker(Breaker::new().consecutive_failures(3))
///     .build();
///
/// async fn fetch_balance(account: &str) -> io::Result<usize> {
///     Ok(account.len())
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> io::Result<()> {
/// let balance = PAYMENTS.run(|| fetch_balance("main")).await.map_err(Failure::flatten)?;
/// assert_eq!(balance, 4);
/// # Ok(()) }
/// ```
pub struct Policy {
    written: Settings,
    name: Name,
    owned_name: Option<Box<str>>,
    pub(crate) listeners: Listeners,
    budget_owner: Option<&'static Policy>,
    breaker_owner: Option<&'static Policy>,
    #[cfg(feature = "metrics")]
    pub(crate) host_labels: bool,
    shared: Shared,
}

#[derive(Clone, Copy, Debug)]
enum Name {
    Given(&'static str),
    Path(fn() -> &'static str),
}

impl Policy {
    /// Its name in errors, events and metrics.
    pub fn name(&self) -> &str {
        match (&self.owned_name, self.name) {
            (Some(name), _) => name,
            (None, Name::Given(name)) => name,
            (None, Name::Path(path)) => path(),
        }
    }

    /// Gives it a name that is known only at run time.
    #[must_use]
    pub fn with_name(mut self, name: impl Into<String>) -> Self {
        self.owned_name = Some(name.into().into());
        self
    }

    /// Adds a closure to its listeners, after those that it has from
    /// [`on_event`](PolicyBuilder::on_event) and from earlier calls of this method.
    #[must_use]
    pub fn with_listener(mut self, listener: impl Fn(&Event<'_>) + Send + Sync + 'static) -> Self {
        self.listeners.add(Box::new(listener));
        self
    }

    /// Names it after its function.
    #[doc(hidden)]
    #[must_use]
    pub const fn __path(mut self, path: fn() -> &'static str) -> Self {
        self.name = Name::Path(path);
        self
    }

    /// Whether it was built with a hedge.
    #[doc(hidden)]
    pub const fn __hedges(&self) -> bool {
        self.written.layer.hedge.is_on()
    }

    /// Whether it was built with a `repeatable` other than `true`.
    #[cfg(feature = "macros")]
    pub(crate) const fn is_written_unrepeatable(&self) -> bool {
        use crate::repeatable::Repeatable::{IfUnsent, Never};
        matches!(self.written.layer.call.repeatable, Some(IfUnsent | Never))
    }

    /// The policy whose breaker this one uses: itself, unless it shares.
    pub(crate) fn breaker_owner(&self) -> &Self {
        self.breaker_owner.unwrap_or(self)
    }

    /// The state for a key, made if it is new. `None` if there is no room.
    fn state_for(&self, key: u64, label: &dyn Fn() -> Option<Box<str>>) -> Option<Arc<State>> {
        let shared = self.shared();
        let room = self.settings().layer.or_defaults().max_keys;
        shared.keyed.get_or_insert(key, room, time::now, || {
            let borrow = |owner: Option<&Policy>| match owner {
                None => Some(None),
                Some(owner) => Some(Some(state::Borrowed::new(owner.state_for(key, label)?))),
            };
            let (breaker, budget) = (borrow(self.breaker_owner)?, borrow(self.budget_owner)?);
            Some(shared.unkeyed.child(label(), breaker, budget))
        })
    }
}

// Stated, so that no feature's fields can take them away. No user code runs under
// its locks, and a listener's panic is caught.
impl UnwindSafe for Policy {}
impl RefUnwindSafe for Policy {}

impl fmt::Debug for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Policy")
            .field("name", &self.name())
            .field("status", &self.status())
            .finish_non_exhaustive()
    }
}
