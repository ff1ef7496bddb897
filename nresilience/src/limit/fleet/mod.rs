//! A rate limiter whose count is kept in a store that several processes share.
//!
//! Each exchange with the store runs in a task of its own. So a caller that gives
//! up first still shows whether the store is answering, and its permits go back.

mod acquire;
mod ledger;

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::runtime::Handle;
use tokio::task::JoinHandle;

pub(crate) use acquire::take_all;
pub(crate) use ledger::{Answer, Exchange, Ledger, Request};

use super::Limiter;
use crate::attempt::notice::{self, Notice};
use crate::control::limiter::Rule;
use crate::invalid::Problems;
use crate::sync::lock;
use crate::{EventKind, InvalidPolicy};

/// How often a store that has failed is tried again, while there are callers.
const PROBE_EVERY: Duration = Duration::from_millis(500);

pub(crate) struct Fleet {
    ledger: Box<dyn Ledger>,
    /// This process's part of the rate or the quota, for when the store fails.
    share: u32,
    health: Mutex<Health>,
    /// The permits in use across the fleet, in the latest answer.
    used: AtomicU32,
    /// The weight of the requests that await an answer.
    asking: AtomicU64,
}

#[derive(Default)]
struct Health {
    outage: Option<Outage>,
    /// Whether the latest event said that the limiter fell back.
    announced: bool,
}

struct Outage {
    error: String,
    /// `None` while a probe is out.
    probe_at: Option<Instant>,
}

/// Permits from the store. They go back if this is dropped before it is kept.
struct Grant {
    fleet: Arc<Fleet>,
    undo: Option<(Rule, Request)>,
}

impl Limiter {
    /// Moves the count to `ledger`. `problems` are those of the store's own settings.
    pub(crate) fn kept_in(
        mut self,
        ledger: impl Ledger,
        share: u32,
        mut problems: Problems,
    ) -> Result<Self, InvalidPolicy> {
        let whole = match self.rule {
            Rule::Rate { per_second, .. } => Some(per_second),
            Rule::Window { quota, .. } => Some(quota),
            Rule::Concurrency { .. } | Rule::Adaptive { .. } => None,
        };
        problems.add_if(
            whole.is_none(),
            "shared",
            "only a rate can be `shared`: start from `per_second` or `per_window`",
        );
        problems.add_if(
            self.fleet.is_some(),
            "shared",
            "this limiter is already `shared`: remove one of the two calls",
        );
        problems.add_if(
            share == 0 || whole.is_some_and(|whole| share > whole),
            "local_share",
            "`local_share` must be at least 1 and at most the whole limit; the limit divided by the number of processes is usual",
        );
        problems.into_result()?;
        self.fleet = Some(Arc::new(Fleet {
            ledger: Box::new(ledger),
            share,
            health: Mutex::default(),
            used: AtomicU32::new(0),
            asking: AtomicU64::new(0),
        }));
        Ok(self)
    }
}

impl Fleet {
    /// The part of `whole` that this process has to itself.
    fn local(&self, whole: Rule) -> Rule {
        match whole {
            Rule::Rate { per_second, burst } => {
                let part = u64::from(burst) * u64::from(self.share) / u64::from(per_second);
                Rule::Rate {
                    per_second: self.share,
                    burst: u32::try_from(part).unwrap_or(burst).max(1),
                }
            }
            Rule::Window { period, .. } => Rule::Window {
                quota: self.share,
                period,
            },
            other => other,
        }
    }

    /// The limit in force, and how much of it is in use.
    pub(super) fn reading(&self, limiter: &Limiter) -> (u32, u32) {
        if self.is_out() {
            limiter.gate().reading(&self.local(limiter.rule))
        } else {
            (limiter.rule.capacity(), self.used.load(Ordering::Relaxed))
        }
    }

    fn is_out(&self) -> bool {
        lock(&self.health).outage.is_some()
    }

    /// Whether the latest answer leaves room for `weight`, after the requests in flight.
    fn has_room(&self, rule: Rule, weight: u32) -> bool {
        let taken =
            u64::from(self.used.load(Ordering::Relaxed)) + self.asking.load(Ordering::Relaxed);
        taken + u64::from(weight) <= rule.capacity().into() && !self.is_out()
    }

    /// The store's grant, or the wait that it gave. `None` if the store is out.
    async fn ask(
        self: &Arc<Self>,
        rule: Rule,
        weight: u32,
        spread: bool,
    ) -> Option<Result<Grant, Duration>> {
        if !self.is_worth_asking(rule) {
            return None;
        }
        let asking = Asking::new(self, weight);
        let exchange = async move {
            let fleet = &asking.fleet;
            let answer = fleet.exchange(rule, Request::Take { weight, spread }).await;
            let answer = answer.map_err(|error| fleet.fail(error)).ok()?;
            Some(answer.receipt.map(|receipt| Grant {
                fleet: Arc::clone(fleet),
                undo: Some((rule, Request::GiveBack { weight, receipt })),
            }))
        };
        tokio::spawn(exchange).await.ok()?
    }

    async fn exchange(&self, rule: Rule, request: Request) -> Result<Answer, String> {
        let answer = self.ledger.exchange(rule, request).await?;
        self.used.store(answer.used, Ordering::Relaxed);
        Ok(answer)
    }

    fn fail(&self, error: String) {
        let probe_at = Some(Instant::now() + PROBE_EVERY);
        lock(&self.health)
            .outage
            .get_or_insert(Outage { error, probe_at });
    }

    /// No caller waits for a store that is out. One starts a probe when that is due.
    fn is_worth_asking(self: &Arc<Self>, rule: Rule) -> bool {
        let due = match &mut lock(&self.health).outage {
            None => return true,
            Some(outage) => outage.probe_at.take_if(|at| *at <= Instant::now()),
        };
        if due.is_some() {
            tokio::spawn(Probe(Arc::clone(self)).run(rule));
        }
        false
    }

    /// Says so if the limiter has fallen back or rejoined since this was last asked.
    async fn announce(&self, limiter: &str) {
        let error = {
            let mut health = lock(&self.health);
            let out = health.outage.is_some();
            if std::mem::replace(&mut health.announced, out) == out {
                return;
            }
            health.outage.as_ref().map(|outage| outage.error.clone())
        };
        // Logged here, since a limiter can be used without a policy.
        #[cfg(feature = "tracing")]
        match &error {
            Some(error) => tracing::warn!(
                target: "nresilience",
                limiter,
                local_share = self.share,
                error,
                "the store of a shared limiter failed, so this process keeps to its local share"
            ),
            None => {
                tracing::info!(target: "nresilience", limiter, "a shared limiter is using its store again")
            }
        }
        let kind = match error {
            Some(_) => EventKind::LimiterFellBack {},
            None => EventKind::LimiterRejoined {},
        };
        let limiter = limiter.to_owned();
        notice::post(Notice {
            kind,
            limiter,
            error,
        })
        .await;
    }
}

/// A request that awaits its answer.
struct Asking {
    fleet: Arc<Fleet>,
    weight: u64,
}

impl Asking {
    fn new(fleet: &Arc<Fleet>, weight: u32) -> Self {
        let (fleet, weight) = (Arc::clone(fleet), weight.into());
        fleet.asking.fetch_add(weight, Ordering::Relaxed);
        Self { fleet, weight }
    }
}

impl Drop for Asking {
    fn drop(&mut self) {
        self.fleet.asking.fetch_sub(self.weight, Ordering::Relaxed);
    }
}

/// Unless it ends the outage it schedules the next, even if its runtime shuts down.
struct Probe(Arc<Fleet>);

impl Probe {
    async fn run(self, rule: Rule) {
        if self.0.exchange(rule, Request::Probe).await.is_ok() {
            lock(&self.0.health).outage = None;
        }
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        if let Some(outage) = &mut lock(&self.0.health).outage {
            outage.probe_at = Some(Instant::now() + PROBE_EVERY);
        }
    }
}

impl Grant {
    fn keep(&mut self) {
        self.undo = None;
    }

    /// If this fails the permits are lost, which errs on the side of the quota.
    fn give_back(&mut self) -> Option<JoinHandle<()>> {
        let ((rule, request), fleet) = (self.undo.take()?, Arc::clone(&self.fleet));
        let runtime = Handle::try_current().ok()?;
        Some(runtime.spawn(async move { drop(fleet.exchange(rule, request).await) }))
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        self.give_back();
    }
}
