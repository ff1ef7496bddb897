//! What every policy of the program is doing, and a hand on its breaker.
//!
//! The policies of annotated functions, and the statics that they name, are listed
//! from the start. So is a limiter with a name that an attribute or a client uses. Any
//! other policy or limiter takes one call of [`register`].
//!
//! ```
//! use nresilience::{BreakerState, Policy, health};
//!
//! static CATALOGUE: Policy = Policy::http().name("catalogue").build();
//!
//! health::register(&CATALOGUE);
//! health::isolate("catalogue")?;
//!
//! let report = health::report();
//! assert_eq!(report.policy("catalogue").unwrap().breaker, Some(BreakerState::Isolated));
//! # Ok::<(), health::Error>(())
//! ```

mod explain;
mod isolate;
mod report;
mod timeline;

pub use explain::Explanation;
pub use report::{Health, Keys, Latency, LimiterHealth, PolicyHealth, TroubledKey};

pub use crate::registry::Register;
use crate::{Policy, registry};

/// Lists a policy or a limiter, for health, gauges and configuration.
///
/// Registering twice changes nothing. An `Arc` is not kept alive, and leaves the
/// list when it is dropped. A policy takes the overrides that are in force for its name.
///
/// ```
/// use nresilience::{Limiter, Policy, health};
/// use std::sync::Arc;
///
/// static EXPORTS: Limiter = Limiter::concurrency(4).name("exports");
/// health::register(&EXPORTS);
///
/// let shard = Arc::new(Policy::database().build().with_name(format!("shard-{}", 7)));
/// health::register(&shard);
/// ```
pub fn register(policy_or_limiter: impl Register) {
    policy_or_limiter.__add();
}

/// The state of every listed policy and limiter. It reads memory only, and takes no probe.
pub fn report() -> Health {
    let (policies, limiters) = (registry::policies(), registry::limiters());
    Health {
        policies: policies.iter().map(|held| PolicyHealth::of(held)).collect(),
        limiters: (limiters.iter().map(|held| LimiterHealth::of(held))).collect(),
    }
}

/// Brings the gauges of every listed policy and limiter up to date.
///
/// Calls do so once a second for their own policy, and for a few limiters each. Call
/// this before a scrape, so that the gauges are right without traffic too.
#[cfg(feature = "metrics")]
pub fn record_gauges() {
    crate::telemetry::gauges::of_everything();
}

/// [`Policy::isolate`], for each listed policy of this name.
///
/// # Errors
///
/// If there is none, or none has a breaker.
pub fn isolate(name: &str) -> Result<(), Error> {
    switch(name, Policy::isolate)
}

/// [`Policy::reset`], for each listed policy of this name.
///
/// # Errors
///
/// If there is none, or none has a breaker.
pub fn reset(name: &str) -> Result<(), Error> {
    switch(name, Policy::reset)
}

/// [`Policy::explain`], for a listed policy of this name.
///
/// # Errors
///
/// If there is none.
pub fn explain(name: &str) -> Result<Explanation, Error> {
    named(name).map(|policies| policies[0].explain())
}

/// At least one policy.
fn named(name: &str) -> Result<Vec<registry::Held<Policy>>, Error> {
    let mut policies = registry::policies();
    policies.retain(|policy| policy.name() == name);
    if policies.is_empty() {
        return Err(Error::UnknownPolicy { name: name.into() });
    }
    Ok(policies)
}

fn switch(name: &str, action: fn(&Policy) -> Result<(), Error>) -> Result<(), Error> {
    let switched = named(name)?
        .iter()
        .filter(|policy| action(policy).is_ok())
        .count();
    match switched {
        0 => Err(Error::NoBreaker { name: name.into() }),
        _ => Ok(()),
    }
}

/// Why nothing was done to a policy.
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Error {
    /// No listed policy has the name.
    #[non_exhaustive]
    UnknownPolicy {
        /// The name that was asked for.
        name: String,
    },
    /// The policy has no breaker.
    #[non_exhaustive]
    NoBreaker {
        /// The name of the policy.
        name: String,
    },
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::UnknownPolicy { name } => write!(f, "no policy named {name:?} is registered"),
            Self::NoBreaker { name } => write!(f, "the policy {name:?} has no breaker"),
        }
    }
}

impl std::error::Error for Error {}
