//! The one connection of a store.
//!
//! The `redis` crate's `ConnectionManager` replaces a connection only when it
//! breaks, so it would keep one to a host that has gone silent or become a replica.

use std::fmt::Display;
use std::io;
use std::sync::Mutex;
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, FromRedisValue, RedisResult, ScriptInvocation};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::sync::lock;

/// Connecting goes on after its callers have given up, since with TLS it can
/// take longer than any of them may wait.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct Link {
    client: Client,
    current: Mutex<Option<Dial>>,
}

/// One try at connecting, and in time its result.
#[derive(Clone)]
struct Dial(watch::Receiver<Option<RedisResult<MultiplexedConnection>>>);

impl Link {
    pub(super) fn new(client: Client) -> Self {
        Self {
            client,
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

    /// Runs `script`, or fails within `bound`.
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
        let result = timeout(bound, exchange).await.unwrap_or_else(|_| {
            let text = format!("no answer within {bound:?} (set by `Store::timeout`)");
            Err(io::Error::new(io::ErrorKind::TimedOut, text).into())
        });
        if result.is_err() && dial.is_connected() {
            self.hang_up(&dial);
        }
        result
    }

    /// The connection that is made or being made.
    fn dial(&self) -> Dial {
        let mut current = lock(&self.current);
        current.take_if(|dial| dial.has_failed());
        current
            .get_or_insert_with(|| Dial::start(self.client.clone()))
            .clone()
    }

    fn hang_up(&self, dial: &Dial) {
        lock(&self.current).take_if(|current| current.0.same_channel(&dial.0));
    }
}

impl Dial {
    fn start(client: Client) -> Self {
        let (sender, receiver) = watch::channel(None);
        tokio::spawn(async move {
            let config = AsyncConnectionConfig::new()
                .set_connection_timeout(Some(CONNECT_TIMEOUT))
                .set_response_timeout(None);
            let connection = client.get_multiplexed_async_connection_with_config(&config);
            sender.send_replace(Some(connection.await));
        });
        Self(receiver)
    }

    fn is_connected(&self) -> bool {
        matches!(*self.0.borrow(), Some(Ok(_)))
    }

    /// Whether its task has ended, with its runtime perhaps, and left no connection.
    fn has_failed(&self) -> bool {
        self.0.has_changed().is_err() && !self.is_connected()
    }

    async fn connection(&mut self) -> RedisResult<MultiplexedConnection> {
        let result = self.0.wait_for(Option::is_some).await;
        result
            .ok()
            .and_then(|result| result.clone())
            .unwrap_or_else(|| {
                Err(io::Error::other("the runtime that was connecting shut down").into())
            })
    }

    async fn run<T: FromRedisValue>(&mut self, script: &ScriptInvocation<'_>) -> RedisResult<T> {
        script.invoke_async(&mut self.connection().await?).await
    }
}
