//! Reading a limiter.

use std::hash::Hash;

use super::Limiter;
use crate::control::limiter::Rule;
use crate::policy::KeyId;

/// The state of a limiter, or of one of its keys, from [`Limiter::status`].
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct LimiterStatus {
    pub(super) limit: u32,
    pub(super) in_use: u32,
    pub(super) queued: u32,
    pub(super) per_second: Option<u32>,
}

impl LimiterStatus {
    /// As [`Limiter::limit`].
    pub fn limit(&self) -> u32 {
        self.limit
    }

    /// As [`Limiter::in_use`].
    pub fn in_use(&self) -> u32 {
        self.in_use
    }

    /// As [`Limiter::queued`].
    pub fn queued(&self) -> u32 {
        self.queued
    }

    /// The rate of a [`per_second`](Limiter::per_second) limiter, or the one that an
    /// [`adaptive_rate`](Limiter::adaptive_rate) has found, rounded up.
    pub fn per_second(&self) -> Option<u32> {
        self.per_second
    }

    fn with_key(self, key: Self) -> Self {
        Self {
            limit: self.limit.min(key.limit),
            in_use: self.in_use.max(key.in_use),
            queued: self.queued.saturating_add(key.queued),
            per_second: self.per_second.into_iter().chain(key.per_second).min(),
        }
    }
}

impl Limiter {
    /// The most permits that can be in use: the burst, the quota, or the concurrency
    /// limit as it stands. For an [`adaptive_rate`](Self::adaptive_rate) it is the permits of
    /// a second, and `u32::MAX` while it admits everything.
    pub fn limit(&self) -> u32 {
        self.status().limit
    }

    /// The permits that are held, or for a rate, spent and not yet earned back. It is above
    /// the limit if a weight was settled up or the limit was lowered.
    pub fn in_use(&self) -> u32 {
        self.status().in_use
    }

    /// How many callers are in its queue.
    pub fn queued(&self) -> u32 {
        self.status().queued
    }

    /// Its readings. Those of a limiter that is [`per_key`](Self::per_key) are the lowest
    /// limit of any key, the most permits that any has in use, and the waiters of all.
    pub fn status(&self) -> LimiterStatus {
        let acting = self.acting();
        let keys = acting.is_per_key().then(|| acting.keys.values());
        let of_keys = keys.iter().flatten().map(|keyed| keyed.own_status());
        of_keys.fold(acting.own_status(), LimiterStatus::with_key)
    }

    /// The readings of the limiter that a call with `key` would use. An HTTP client's key
    /// is the host and port, as in `"example.com:443"`.
    pub fn status_of(&self, key: impl Hash) -> LimiterStatus {
        let (acting, key) = (self.acting(), KeyId::of(&key));
        match acting.keys.get(key.get()) {
            Some(keyed) => keyed.own_status(),
            None if acting.is_per_key() => acting.new_for(key).own_status(),
            None => acting.own_status(),
        }
    }

    /// How many keys it holds a limiter for, if it is [`per_key`](Self::per_key).
    pub fn keys(&self) -> Option<usize> {
        self.is_per_key().then(|| self.acting().keys.len())
    }

    /// Its settings as they stand, in a sentence.
    ///
    /// ```
    /// use nresilience::Limiter;
    ///
    /// let uploads = Limiter::concurrency(4).name("uploads").queue(10);
    /// uploads.set_limit(2)?;
    /// assert_eq!(uploads.explain(), "uploads admits 2 at once, and queues 10 callers.");
    /// # Ok::<(), nresilience::InvalidPolicy>(())
    /// ```
    pub fn explain(&self) -> String {
        let mut text = format!("{} admits ", self.title());
        text += &match self.acting().rule_in_force() {
            Rule::Rate { per_second, burst } => {
                format!("{per_second} a second with a burst of {burst}")
            }
            Rule::Window { quota, period } => format!("{quota} in any {period:?}"),
            Rule::Concurrency { limit } => format!("{limit} at once"),
            Rule::Adaptive { least, most } => format!("from {least} to {most} at once"),
            Rule::AdaptiveRate { most: None } => "what the server accepts".into(),
            Rule::AdaptiveRate { most: Some(most) } => {
                format!("what the server accepts, up to {most} a second")
            }
        };
        if self.is_per_key() {
            text += &format!(" for each of up to {} keys", self.max_keys);
        }
        if self.is_shared() {
            text += " across the fleet";
        }
        if self.queue > 0 {
            text += &format!(", and queues {} callers", self.queue);
        }
        match self.configured().entries().join(", ") {
            entries if entries.is_empty() => text + ".",
            entries => format!("{text}. The configuration sets {entries}."),
        }
    }
}
