//! The starting points of a policy.

use std::time::Duration;

use super::layer::{Layer, Switch};
use super::{Overrides, Policy, PolicyBuilder};
use crate::{Backoff, Breaker, Budget};

const DEFAULT: Layer = Layer {
    budget: Switch::On(Budget::new()),
    ..Layer::EMPTY
};

const HTTP: Layer = Layer {
    // Calls fail for the rest of the break after an outage is over, and a shorter
    // break costs only a few more probes.
    breaker: Switch::On(Breaker::new().max_break(Duration::from_secs(2))),
    ..DEFAULT
};

/// Under contention most retries conflict again, so they are many and close
/// together. A longer delay starves a transaction: those that just won keep going.
const DATABASE: Layer = Layer {
    call: Overrides::new().attempts(60).backoff(
        Backoff::new()
            .transient_base(Duration::from_millis(25))
            .max_delay(Duration::from_millis(500)),
    ),
    budget: Switch::On(Budget::new().fraction(1.0).min_per_second(100.0)),
    ..DEFAULT
};

impl Policy {
    /// The `"default"` preset: 3 attempts, 10 s for each and 30 s in all, and a retry budget.
    pub const fn builder() -> PolicyBuilder {
        PolicyBuilder::new("default", &DEFAULT)
    }

    /// The `"http"` preset: the default, and a breaker that opens only in a real outage.
    /// Its `max_break` is 2 s.
    pub const fn http() -> PolicyBuilder {
        PolicyBuilder::new("http", &HTTP)
    }

    /// The `"database"` preset, for a function that holds a whole transaction.
    ///
    /// It lets contended serializable transactions commit: 60 attempts, with delays
    /// from 25 ms up to 500 ms, and a budget of one retry for each success plus
    /// 100 a second. The time bounds are the default's, and there is no breaker.
    pub const fn database() -> PolicyBuilder {
        PolicyBuilder::new("database", &DATABASE)
    }
}
