//! The starting points of a policy.

use std::time::Duration;

use super::layer::{Layer, Switch};
use super::{Policy, PolicyBuilder};
use crate::{Breaker, Budget};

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

const DATABASE: Layer = DEFAULT;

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
    pub const fn database() -> PolicyBuilder {
        PolicyBuilder::new("database", &DATABASE)
    }
}
