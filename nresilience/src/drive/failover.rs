//! Calls that go to one of several targets.

use std::future::Ready;
use std::hash::Hash;
use std::sync::Arc;

use super::{Blocking, Run};
use crate::policy::{KeyState, State};
use crate::{Policy, attempt};

/// The state of each target, in the caller's order.
pub(super) type Targets = Box<[Arc<State>]>;

impl Policy {
    /// Calls `body` with the first of `targets` that is up, and gives each retry or hedge
    /// to the next. The result is a [`Run`], with all its hooks.
    ///
    /// Each target has a breaker of its own, unless the policy turns breakers off. It is
    /// that of the target as a [`key`](Run::key). Skipping a target that is down costs no
    /// attempt, budget or pause, and a retry on a target that the call has not yet tried
    /// starts at once. The targets share one budget, and a pushback holds only its own target.
    ///
    /// ```
    /// use nresilience::Policy;
    /// use std::io;
    ///
    /// static STOCK: Policy = Policy::http().name("stock").build();
    ///
    /// async fn count(replica: &str) -> io::Result<u32> {
    ///     if replica == "north" { Err(io::ErrorKind::ConnectionRefused.into()) } else { Ok(12) }
    /// }
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() {
    /// let call = STOCK.failover(["north", "south"], |replica| count(replica));
    /// assert_eq!(call.await.unwrap(), 12);
    /// # }
    /// ```
    ///
    /// With no targets the call fails as [`ErrorKind::NoTargets`](crate::ErrorKind::NoTargets).
    pub fn failover<I, F, Fut, T, E>(
        &self,
        targets: I,
        body: F,
    ) -> Run<'_, impl FnOnce() -> Fut + Clone + use<I, F, Fut, T, E>, Fut, T, E>
    where
        I: IntoIterator<Item: Hash + Clone>,
        F: FnOnce(I::Item) -> Fut + Clone,
        Fut: Future<Output = Result<T, E>>,
    {
        let (targets, states) = list(self, targets);
        let on_target = move || body(targets[attempt::target()].clone());
        self.run(on_target).with_targets(states)
    }

    /// As [`failover`](Self::failover), for a body that blocks. End it with [`call`](Run::call).
    #[expect(clippy::type_complexity, reason = "it is the type of `blocking`")]
    pub fn blocking_failover<I, F, T, E>(
        &self,
        targets: I,
        mut body: F,
    ) -> Run<'_, Blocking<impl FnMut() -> Result<T, E> + use<I, F, T, E>>, Ready<Result<T, E>>, T, E>
    where
        I: IntoIterator<Item: Hash + Clone>,
        F: FnMut(I::Item) -> Result<T, E>,
    {
        let (targets, states) = list(self, targets);
        let on_target = move || body(targets[attempt::target()].clone());
        self.blocking(on_target).with_targets(states)
    }
}

fn list<K: Hash>(policy: &Policy, targets: impl IntoIterator<Item = K>) -> (Vec<K>, Targets) {
    let targets: Vec<_> = targets.into_iter().collect();
    let states = targets
        .iter()
        .map(|it| KeyState::of_target(policy, it))
        .collect();
    (targets, states)
}
