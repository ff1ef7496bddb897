//! One rate limit for a fleet of processes, counted in Redis or Valkey.
//!
//! [`Limiter::shared`] moves a rate limiter's count into a [`Store`]. The result
//! is a [`Limiter`] like any other.
//!
//! ```no_run
//! use nresilience::{Limiter, Policy, redis::Store};
//! use std::io;
//!
//! static PAYMENTS: Policy = Policy::http().name("payments").build();
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let store = Store::open("redis://127.0.0.1/")?;
//! // 200 a second for all processes together, and 50 for this one if the store fails.
//! let quota = Limiter::per_second(200).shared(&store, "payments", 50)?;
//!
//! PAYMENTS.run(|| async { io::Result::Ok(()) }).limit(&quota).await?;
//! # Ok(()) }
//! ```

mod classify;
mod link;
mod runtime;
mod script;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use redis::{Client, IntoConnectionInfo, RedisError};

use crate::invalid::Problems;
use crate::{InvalidPolicy, Limiter};
use link::Link;
use script::Count;

const TIMEOUT: Duration = Duration::from_millis(100);

/// A Redis or Valkey server that keeps the counts of [shared](Limiter::shared) limiters.
///
/// Its clones and its limiters use one connection, which is made when first
/// needed and again when it is lost. So a program starts while the server is down.
/// One background thread serves all stores, so their callers need no runtime.
///
/// ```
/// use nresilience::redis::Store;
/// use std::time::Duration;
///
/// let store = Store::open("redis://127.0.0.1/")?.timeout(Duration::from_millis(20));
/// assert!(Store::open("localhost").is_err());
/// # Ok::<(), redis::RedisError>(())
/// ```
#[derive(Clone)]
pub struct Store {
    link: Arc<Link>,
    timeout: Duration,
}

impl Store {
    /// The server at a URL such as `redis://user:password@host:6379/0`. It does not connect yet.
    ///
    /// For `rediss://`, turn on one of the `redis` crate's TLS features for tokio.
    ///
    /// # Errors
    ///
    /// If the URL cannot be read.
    pub fn open(url: impl IntoConnectionInfo) -> Result<Self, RedisError> {
        Client::open(url).map(Self::from)
    }

    /// How long the server may be silent, while a caller waits for it, before that
    /// limiter falls back to the local share. Default: 100 ms.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }
}

/// For a client that a URL cannot describe, such as one with its own certificates.
impl From<Client> for Store {
    fn from(client: Client) -> Self {
        Self {
            link: Arc::new(Link::new(client, &script::SCRIPT)),
            timeout: TIMEOUT,
        }
    }
}

/// Shows no credentials.
impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Store")
            .field("address", &format_args!("{}", self.link.address()))
            .field("timeout", &self.timeout)
            .finish()
    }
}

impl Limiter {
    /// Makes this rate one limit for every process that uses `key` in `store`.
    /// Give it the same settings in all of them.
    ///
    /// While the store is slow or down, this process keeps to `local_share`, in
    /// place of the permits of [`per_second`](Self::per_second) or
    /// [`per_window`](Self::per_window), with a burst in proportion. It reports
    /// [`LimiterFellBack`](crate::EventKind::LimiterFellBack), and rejoins by itself.
    /// No call fails with an error of the store's.
    ///
    /// [`limit`](Self::limit) and [`in_use`](Self::in_use) are then the fleet's:
    /// the store's latest answer, less what has come back since. In an outage they are
    /// those of the local share.
    ///
    /// ```
    /// use nresilience::{Limiter, redis::Store};
    /// use std::time::Duration;
    ///
    /// let store = Store::open("redis://127.0.0.1/")?;
    /// let tokens = Limiter::per_window(90_000, Duration::from_secs(60))
    ///     .queue(100)
    ///     .shared(&store, "model:tokens", 90_000 / 4)?;
    /// assert_eq!(tokens.limit(), 90_000);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If this is a concurrency limiter or is already shared, `key` is empty,
    /// `local_share` is zero or above the limit, or the store's timeout is zero.
    pub fn shared(self, store: &Store, key: &str, local_share: u32) -> Result<Self, InvalidPolicy> {
        let mut problems = Problems::new();
        problems.add_if(
            key.is_empty(),
            "key",
            "the `key` of a shared limiter cannot be empty: name the quota that it stands for",
        );
        problems.add_if(
            store.timeout.is_zero(),
            "timeout",
            "with a zero `timeout` the store is never used: give it time for a round trip",
        );
        self.kept_in(Count::new(store.clone(), key), local_share, problems)
    }
}
