//! The one connection of a store.
//!
//! The `redis` crate's `ConnectionManager` replaces a connection only when it
//! breaks, so it would keep one to a host that has gone silent or become a replica.

use std::fmt::Display;
use std::io;
use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, FromRedisValue, RedisResult, Script, ScriptInvocation};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::sync::lock;

/// Connecting goes on after its callers have given up, since with TLS it can
/// take longer than any of them may wait.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// A silence is timed in this many parts, so that a stall of this whole process counts as one.
const PARTS: u32 = 4;

pub(super) struct Link {
    client: Client,
    /// Loaded with each connection. Otherwise every caller of a first burst would send it.
    script: &'static LazyLock<Script>,
    /// How many requests the server has answered.
    answers: AtomicU64,
    current: Mutex<Option<Dial>>,
}

/// One try at connecting, and in time its result.
#[derive(Clone)]
struct Dial(watch::Receiver<Option<RedisResult<MultiplexedConnection>>>);

impl Link {
    pub(super) fn new(client: Client, script: &'static LazyLock<Script>) -> Self {
        Self {
            client,
            script,
            answers: AtomicU64::new(0),
            current: Mutex::new(None),
        }
    }

    pub(super) fn address(&self) -> impl Display {
        self.client.get_connection_info().addr()
    }

    /// Waits for a connection, for as long as connecting may take.
    pub(super) async fn connect(&self) -> RedisResult<()> {
        self.dial().connection().await.map(drop)
    }

    /// Runs `script`, or fails once the server has been silent for `bound`.
    pub(super) async fn run<T: FromRedisValue>(
        &self,
        script: &ScriptInvocation<'_>,
        bound: Duration,
    ) -> RedisResult<T> {
        let mut dial = self.dial();
        let was_connected = dial.is_connected();
        let exchange = async {
            match dial.run(script).await {
                // The server closed it while it was idle, and may well be there.
                Err(error) if was_connected && error.is_connection_dropped() => {
                    self.hang_up(&dial);
                    dial = self.dial();
                    dial.run(script).await
                }
                result => result,
            }
        };
        let result = self
            .unless_silent(bound, exchange)
            .await
            .unwrap_or_else(|| {
                let text = format!("no answer within {bound:?} (set by `Store::timeout`)");
                Err(io::Error::new(io::ErrorKind::TimedOut, text).into())
            });
        if result.is_ok() {
            self.answers.fetch_add(1, Ordering::Relaxed);
        } else if dial.is_connected() {
            self.hang_up(&dial);
        }
        result
    }

    /// Requests are answered in order, so while answers come, this one is only behind
    /// a backlog of this process's own making.
    async fn unless_silent<F: Future>(&self, bound: Duration, exchange: F) -> Option<F::Output> {
        let mut exchange = pin!(exchange);
        let mut silent_parts = 0;
        while silent_parts < PARTS {
            let before = self.answers.load(Ordering::Relaxed);
            if let Ok(output) = timeout(bound / PARTS, &mut exchange).await {
                return Some(output);
            }
            let silent = self.answers.load(Ordering::Relaxed) == before;
            silent_parts = if silent { silent_parts + 1 } else { 0 };
        }
        None
    }

    /// The connection that is made or being made.
    fn dial(&self) -> Dial {
        let mut current = lock(&self.current);
        current.take_if(|dial| dial.has_failed());
        current
            .get_or_insert_with(|| Dial::start(self.client.clone(), self.script))
            .clone()
    }

    fn hang_up(&self, dial: &Dial) {
        lock(&self.current).take_if(|current| current.0.same_channel(&dial.0));
    }
}

impl Dial {
    fn start(client: Client, script: &'static Script) -> Self {
        let (sender, receiver) = watch::channel(None);
        tokio::spawn(async move {
            let config = AsyncConnectionConfig::new()
                .set_connection_timeout(Some(CONNECT_TIMEOUT))
                .set_response_timeout(None);
            let connect = async {
                let mut connection = client
                    .get_multiplexed_async_connection_with_config(&config)
                    .await?;
                let loaded = timeout(CONNECT_TIMEOUT, script.load_async(&mut connection)).await;
                loaded.map_err(io::Error::from)??;
                Ok(connection)
            };
            sender.send_replace(Some(connect.await));
        });
        Self(receiver)
    }

    fn is_connected(&self) -> bool {
        matches!(*self.0.borrow(), Some(Ok(_)))
    }

    /// Whether its task has ended and left no connection.
    fn has_failed(&self) -> bool {
        self.0.has_changed().is_err() && !self.is_connected()
    }

    async fn connection(&mut self) -> RedisResult<MultiplexedConnection> {
        let result = self.0.wait_for(Option::is_some).await;
        result
            .ok()
            .and_then(|result| result.clone())
            .unwrap_or_else(|| Err(io::Error::other("the task that was connecting ended").into()))
    }

    async fn run<T: FromRedisValue>(&mut self, script: &ScriptInvocation<'_>) -> RedisResult<T> {
        script.invoke_async(&mut self.connection().await?).await
    }
}
