//! The starting points of a policy.

use std::time::Duration;

use super::{Policy, PolicyBuilder};
use crate::settings::{Layer, Overrides, Switch};
use crate::{Backoff, Breaker, Budget, OnRejection};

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

/// Its attempts are meant to last for minutes, and pushbacks of a second would use them up in
/// a fraction of one. So they leave those out, and the deadline bounds them.
///
/// Items that wait for a token hold back the rest, so the budget sets how hard a batch pushes a
/// dependency that it overloads: until about one request in five fails, which the budgets of other
/// callers can still retry. Only a retry that fails costs a token, or a wide batch would be slow
/// to retry what one blip has failed.
const BATCH: Layer = Layer {
    call: Overrides {
        spares_pushbacks: true,
        preset_bounds: Some((Duration::from_secs(3600), Duration::from_secs(60))),
        ..Overrides::new()
            .attempts(25)
            .on_rejection(OnRejection::Wait)
    },
    budget: Switch::On(Budget {
        refunds_successes: true,
        ..Budget::new().fraction(0.05).min_per_second(10.0)
    }),
    ..HTTP
};

const FOREVER: Layer = Layer {
    call: Overrides {
        preset_bounds: Some((Duration::MAX, Duration::MAX)),
        ..Overrides::new()
            .attempts(u32::MAX)
            .on_rejection(OnRejection::Wait)
            .reset_after(Duration::from_secs(60))
    },
    ..Layer::new()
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

    /// The `"batch"` preset, for items that must all finish while nobody waits for them.
    ///
    /// A call [waits](OnRejection::Wait) for the breaker, the budget and limiters. It has
    /// 25 attempts, 60 s for each and an hour in all, and setting one of these bounds keeps
    /// the other.
    ///
    /// Its budget allows one *failed* retry for 20 successes, plus 10 a second: a retry that
    /// succeeds gets its token back, unless you set [`fraction`](Budget::fraction). So a batch
    /// slows down when over one request in five fails, and leaves room for other callers.
    ///
    /// An attempt that ends in a server's pushback is not one of the 25, unless you set
    /// [`attempts`](PolicyBuilder::attempts).
    pub const fn batch() -> PolicyBuilder {
        PolicyBuilder::new("batch", &BATCH)
    }

    /// The `"forever"` preset, for consumers, reconnects and waiting at start-up.
    ///
    /// It has no limit on attempts or time, no budget and no breaker, and it
    /// [waits](OnRejection::Wait) out refusals. The backoff starts again after an attempt
    /// that lasted a minute. A permanent error or a [`drain`](crate::drain) ends the call.
    pub const fn forever() -> PolicyBuilder {
        PolicyBuilder::new("forever", &FOREVER)
    }
}
