//! A rate limiter whose count is kept in a store that several processes share.
//!
//! An exchange with the store outlives its caller. So a caller that gives up first
//! still shows whether the store is answering, and its permits go back.

mod ask;
mod estimate;
mod health;
mod ledger;

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::sync::oneshot;

pub(crate) use health::{Notice, Report};
pub(crate) use ledger::{Answer, Ledger, Reply, Request, Usage};

use super::Limiter;
use crate::control::limiter::Rule;
use crate::invalid::Problems;
use crate::sync::lock;
use crate::timestamp::Timestamp;
use crate::{InvalidPolicy, time};
use estimate::Estimate;
use health::Health;

/// How often a store that has failed or refused is asked again, while there are callers.
const RECHECK: Duration = Duration::from_millis(500);

pub(super) struct Fleet {
    ledger: Box<dyn Ledger>,
    rule: Rule,
    /// This process's part of the rate or the quota, for when the store fails.
    share: Limiter,
    health: Mutex<Health>,
    estimate: Mutex<Estimate>,
}

/// The permits of one claim. They go back if this is dropped before it is kept.
struct Grant {
    fleet: Arc<Fleet>,
    /// What was taken from the local share.
    local: u32,
    /// What gives the store its permits back.
    undo: Option<Request>,
}

impl Limiter {
    /// Moves the count to `ledger`. `problems` are those of the store's own settings.
    pub(crate) fn kept_in(
        mut self,
        ledger: impl Ledger,
        share: u32,
        mut problems: Problems,
    ) -> Result<Self, InvalidPolicy> {
        let whole = self.rule.refill();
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
            rule: self.rule,
            share: Self::new(part_of(self.rule, share)),
            health: Mutex::default(),
            estimate: Mutex::new(Estimate::new(self.rule)),
        }));
        Ok(self)
    }
}

/// `whole`, with `share` permits for each second or period.
fn part_of(whole: Rule, share: u32) -> Rule {
    match whole {
        Rule::Rate { per_second, burst } => {
            let part = u64::from(burst) * u64::from(share) / u64::from(per_second);
            Rule::Rate {
                per_second: share,
                burst: u32::try_from(part).unwrap_or(burst).max(1),
            }
        }
        Rule::Window { period, .. } => Rule::Window {
            quota: share,
            period,
        },
        other => other,
    }
}

impl Fleet {
    /// The limit in force, and how much of it is in use.
    pub(super) fn reading(&self) -> (u32, u32) {
        if lock(&self.health).is_out() {
            return self.share.reading();
        }
        (self.rule.capacity(), self.estimate().used(time::now()))
    }

    pub(super) fn estimate(&self) -> MutexGuard<'_, Estimate> {
        lock(&self.estimate)
    }

    /// Takes `weight` from the store, or in an outage from the local share, or gives the
    /// wait for it. `returns_by` is the deadline of a caller that cannot queue.
    async fn take(
        self: &Arc<Self>,
        weight: u32,
        returns_by: Option<Timestamp>,
    ) -> Result<Grant, Duration> {
        let most = self.share.rule.capacity();
        match self.ask(weight, returns_by).await {
            Some(answer) => {
                let mut grant = answer?;
                // Counted here too, so that a busy process does not begin an outage with a full burst.
                if self.share.take(weight.min(most), None).is_ok() {
                    grant.local = weight.min(most);
                }
                Ok(grant)
            }
            // Only the store can grant it, and the store may come back.
            None if weight > most => Err(RECHECK),
            None => match self.share.take(weight, None) {
                Ok(()) => Ok(self.grant(weight, None)),
                Err(shortage) => {
                    let wait = shortage.wait.unwrap_or(RECHECK);
                    Err(match returns_by {
                        Some(deadline) => self.share.pushback(weight, wait, deadline),
                        // A waiter may be served as soon as the store is back.
                        None => wait.min(RECHECK),
                    })
                }
            },
        }
    }

    /// The store's grant, or the wait that it gave. `None` if the store is out.
    async fn ask(
        self: &Arc<Self>,
        weight: u32,
        returns_by: Option<Timestamp>,
    ) -> Option<Result<Grant, Duration>> {
        if !self.is_worth_asking() {
            return None;
        }
        let request = Request::Take {
            weight,
            returns_within: returns_by.map(|deadline| deadline.since(time::now())),
        };
        let (sender, receiver) = oneshot::channel();
        self.send(request, move |fleet, answer| match answer {
            Ok(receipt) => {
                let grant = |receipt| fleet.grant(0, Some(Request::GiveBack { weight, receipt }));
                drop(sender.send(receipt.map(grant)));
            }
            Err(error) => lock(&fleet.health).fail(error),
        });
        receiver.await.ok()
    }

    /// No caller waits for a store that is out. One starts a probe when that is due.
    fn is_worth_asking(self: &Arc<Self>) -> bool {
        let mut health = lock(&self.health);
        let (out, probes) = (health.is_out(), health.start_probe());
        drop(health);
        if probes {
            self.send(Request::Probe, |fleet, answer| {
                lock(&fleet.health).end_probe(answer.is_ok());
            });
        }
        !out
    }

    fn send(
        self: &Arc<Self>,
        request: Request,
        then: impl FnOnce(&Arc<Self>, Result<Result<u64, Duration>, String>) + Send + 'static,
    ) {
        let fleet = Arc::clone(self);
        let reply = move |answer: Result<Answer, String>| {
            if let Ok(answer) = &answer {
                fleet.estimate().record(answer.usage, time::now());
            }
            then(&fleet, answer.map(|answer| answer.receipt));
        };
        self.ledger.send(self.rule, request, Box::new(reply));
    }

    fn grant(self: &Arc<Self>, local: u32, undo: Option<Request>) -> Grant {
        let fleet = Arc::clone(self);
        Grant { fleet, local, undo }
    }

    /// A notice, if the limiter has fallen back or rejoined since this was last asked.
    fn news(&self, limiter: &str) -> Option<Notice> {
        let notice = lock(&self.health).news(limiter)?;
        // Logged here, since a limiter can be used without a policy.
        #[cfg(feature = "tracing")]
        match &notice.error {
            Some(error) => tracing::warn!(
                target: "nresilience",
                limiter,
                local_share = self.share.rule.refill(),
                error,
                "the store of a shared limiter failed, so this process keeps to its local share"
            ),
            None => {
                tracing::info!(target: "nresilience", limiter, "a shared limiter is using its store again")
            }
        }
        Some(notice)
    }
}

impl Grant {
    fn keep(mut self) {
        (self.local, self.undo) = (0, None);
    }

    /// The future ends when the store has them. If that fails the permits are lost,
    /// which errs on the side of the quota.
    fn give_back(&mut self) -> Option<oneshot::Receiver<()>> {
        if self.local > 0 {
            (self.fleet.share).give_back(std::mem::take(&mut self.local), None);
        }
        let request = self.undo.take()?;
        let (sender, receiver) = oneshot::channel();
        self.fleet.send(request, |_, _| drop(sender));
        Some(receiver)
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        self.give_back();
    }
}
