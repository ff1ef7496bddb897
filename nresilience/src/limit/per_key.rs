//! A limiter for each key, in bounded memory.

use std::sync::Arc;

use super::Limiter;
use super::state::State;
use crate::invalid::Problems;
use crate::policy::KeyId;
use crate::policy::keyed::{Evict, Worth};
use crate::timestamp::Timestamp;
use crate::{Error, InvalidPolicy, time};

const MAX_KEYS: u32 = 10_000;

impl Limiter {
    /// Gives each value of the call's `key`, or each host of an HTTP client, a limiter
    /// of its own, with this limit and this queue. Calls without a key share one more.
    ///
    /// ```
    /// use nresilience::{Limiter, Policy};
    /// use std::io;
    ///
    /// static API: Policy = Policy::http().attempts(1).build();
    /// static TENANT: Limiter = Limiter::per_second(1).per_key();
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let call = |tenant| API.run(|| async { io::Result::Ok(()) }).key(tenant).limit(&TENANT);
    /// assert!(call("north").await.is_ok());
    /// assert!(call("north").await.is_err());
    /// assert!(call("south").await.is_ok());
    /// # }
    /// ```
    ///
    /// It keeps up to 10,000 keys, or [`max_keys`](Self::max_keys). A key is forgotten
    /// only when none of its permits is in use, so a new key that finds no room is refused.
    #[must_use]
    pub const fn per_key(mut self) -> Self {
        if self.max_keys == 0 {
            self.max_keys = MAX_KEYS;
        }
        self
    }

    /// As [`per_key`](Self::per_key), with room for this many keys.
    ///
    /// # Panics
    ///
    /// If `keys` is zero; in a `static`, at compile time. See [`try_max_keys`](Self::try_max_keys).
    #[must_use]
    #[track_caller]
    pub const fn max_keys(mut self, keys: u32) -> Self {
        problems(keys).refuse(None);
        self.max_keys = keys;
        self
    }

    /// [`max_keys`](Self::max_keys), for a value known only at run time.
    ///
    /// # Errors
    ///
    /// If `keys` is zero.
    pub fn try_max_keys(self, keys: u32) -> Result<Self, InvalidPolicy> {
        problems(keys).into_result().map(|()| self.max_keys(keys))
    }

    #[inline]
    pub(crate) fn is_per_key(&self) -> bool {
        self.max_keys > 0
    }

    /// The limiter of `key`, or a refusal if there is no room for it.
    pub(super) fn of_key(&self, key: KeyId) -> Result<Arc<Self>, Error> {
        let make = || Some(self.new_for(key));
        let found = (self.keys).get_or_insert(key.get(), self.max_keys, time::now, make);
        found.ok_or_else(|| {
            let (title, most) = (self.title(), self.max_keys);
            let name = format!("{title}, whose {most} keys are in use (set by `max_keys`)");
            Error::refused(name, None)
        })
    }

    /// A limiter for a key that has none.
    #[cfg_attr(
        not(feature = "redis"),
        expect(unused_variables, reason = "only a store needs the key")
    )]
    pub(super) fn new_for(&self, key: KeyId) -> Self {
        let rule = self.rule_in_force();
        let new = Self {
            rule,
            state: State::new(false),
            max_keys: 0,
            #[cfg(feature = "redis")]
            fleet: self.fleet.as_ref().map(|fleet| fleet.of_key(key, rule)),
            ..self.stand_in()
        };
        if self.refunds.are_usual() {
            new.refunds.become_usual();
        }
        new
    }
}

const fn problems(keys: u32) -> Problems {
    let mut problems = Problems::new();
    problems.add_if(
        keys == 0,
        "max_keys",
        "a limiter's `max_keys` must be at least 1",
    );
    problems
}

/// A grant or a waiter holds its key's limiter, which keeps that in the table too.
impl Evict for Limiter {
    fn worth(&self, now: Timestamp) -> Worth {
        #[cfg(feature = "redis")]
        if let Some(fleet) = &self.fleet {
            return fleet.worth(now);
        }
        self.worth_of_count(now)
    }
}
