//! The starting points of a policy.

use std::time::Duration;

use super::{Policy, PolicyBuilder};
use crate::settings::{Layer, Overrides, Switch};
use crate::{Backoff, Breaker, Budget};

const DEFAULT: Layer = Layer {
    budget: Switch::On(Budget::new()),
    ..Layer::new()
};

const HTTP: Layer = Layer {
    breaker: Switch::On(Breaker::new()),
    ..DEFAULT
};

/// Under contention most retries conflict again, so they are many and close
/// together. A longer delay starves a transaction: those that just won keep going.
///
/// A statement that timed out may still be running, so only proof allows a retry.
const DATABASE: Layer = Layer {
    call: Overrides::new()
        .attempts(60)
        .repeatable_if_unsent()
        .backoff(Backoff {
            inherited_cap: Some(Duration::from_millis(500)),
            ..Backoff::new().transient_base(Duration::from_millis(25))
        }),
    budget: Switch::On(Budget::new().fraction(1.0).min_per_second(100.0)),
    ..DEFAULT
};

impl Policy {
    /// The `"default"` preset: 3 attempts, 10 s for each and 30 s in all, and a retry budget.
    pub const fn builder() -> PolicyBuilder {
        PolicyBuilder::new("default", &DEFAULT)
    }

    /// The `"http"` preset: the default, and a breaker that opens only in a real outage.
    pub const fn http() -> PolicyBuilder {
        PolicyBuilder::new("http", &HTTP)
    }

    /// The `"database"` preset, for a function that holds a whole transaction.
    ///
    /// It lets contended serializable transactions commit: 60 attempts, with delays
    /// from 25 ms up to 500 ms, and a budget of one retry for each success plus
    /// 100 a second. The time bounds are the default's, and there is no breaker.
    ///
    /// It is [`repeatable_if_unsent`](PolicyBuilder::repeatable_if_unsent), because a
    /// statement that timed out may still be running. A function that only reads, or
    /// that ends in `nresilience::sqlx::commit`, can say `repeatable(true)`. A `hedge`
    /// or a `ceiling` in the builder says so too.
    pub const fn database() -> PolicyBuilder {
        PolicyBuilder::new("database", &DATABASE)
    }
}
