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

use super::state::State;
use super::{Limiter, LimiterStatus};
use crate::control::limiter::Rule;
use crate::invalid::Problems;
use crate::policy::KeyId;
use crate::policy::keyed::Worth;
use crate::sync::lock;
use crate::timestamp::Timestamp;
use crate::{InvalidPolicy, time};
use estimate::Estimate;
use health::Health;

/// How often a store that has failed or refused is asked again, while there are callers.
const RECHECK: Duration = Duration::from_millis(500);

pub(super) struct Fleet {
    ledger: Box<dyn Ledger>,
    /// The local share and the whole limit, as they were written.
    proportion: (u32, u32),
    /// This process's part of the rate or the quota, for when the store fails.
    share: Limiter,
    /// The keys of a limiter have one store, and so one health.
    health: Arc<Mutex<Health>>,
    estimate: Mutex<Estimate>,
}

/// Where the permits of a grant were counted.
#[derive(Clone, Copy, Default)]
pub(super) struct Stored {
    /// The store's name for the grant.
    receipt: Option<u64>,
    /// What was taken from the local share, and when.
    local: Option<(u32, Timestamp)>,
}

/// The permits of one claim. They go back if this is dropped before it is kept.
struct Pending {
    fleet: Arc<Fleet>,
    weight: u32,
    stored: Stored,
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
        let (rule, proportion) = (self.rule_in_force(), (share, whole.unwrap_or(share)));
        self.fleet = Some(Arc::new(Fleet {
            ledger: Box::new(ledger),
            proportion,
            share: Self::new(part_of(rule, proportion)),
            health: Arc::default(),
            estimate: Mutex::new(Estimate::new(rule)),
        }));
        Ok(self)
    }
}

/// The part of `rule` that `share` is of `whole`.
fn part_of(rule: Rule, (share, whole): (u32, u32)) -> Rule {
    let part = |permits: u32| {
        let part = u64::from(permits) * u64::from(share) / u64::from(whole);
        u32::try_from(part).unwrap_or(permits).max(1)
    };
    match rule {
        Rule::Rate { per_second, burst } => Rule::Rate {
            per_second: part(per_second),
            burst: part(burst),
        },
        other => other.with_limit(part(other.capacity())),
    }
}

impl Fleet {
    /// The count of one key, under `rule`.
    pub(super) fn of_key(&self, key: KeyId, rule: Rule) -> Arc<Self> {
        Arc::new(Self {
            ledger: self.ledger.of_key(key),
            proportion: self.proportion,
            share: Limiter {
                state: State::new(false),
                ..Limiter::new(part_of(rule, self.proportion))
            },
            health: self.health.clone(),
            estimate: Mutex::new(Estimate::new(rule)),
        })
    }

    pub(super) fn put_in_force(&self, rule: Rule) {
        self.estimate().set_rule(rule);
        self.share.put_in_force(part_of(rule, self.proportion));
    }

    /// The store keeps the fleet's count, so only the local share would be lost.
    pub(super) fn worth(&self, now: Timestamp) -> Worth {
        self.share.worth_of_count(now)
    }

    /// `local`, with the readings of the count that is in force.
    pub(super) fn status(&self, local: LimiterStatus) -> LimiterStatus {
        if lock(&self.health).is_out() {
            let (queued, share) = (local.queued, self.share.own_status());
            return LimiterStatus { queued, ..share };
        }
        let in_use = self.estimate().used(time::now());
        LimiterStatus { in_use, ..local }
    }

    /// Changes a grant wherever it was counted. Nobody waits for the store, and a later
    /// request of this process reaches it after this one. `None` is a grant of no weight.
    pub(super) fn settle(
        self: &Arc<Self>,
        stored: &mut Option<Box<Stored>>,
        granted: Timestamp,
        weights: (u32, u32),
    ) {
        let is_out = lock(&self.health).is_out();
        let stored = stored.get_or_insert_with(|| {
            Box::new(Stored {
                receipt: (!is_out).then_some(0),
                local: Some((0, granted)),
            })
        });
        if let Some((local, at)) = &mut stored.local {
            // Beside the store's grant, the share counts no more than it holds.
            let most = stored.receipt.map_or(u32::MAX, |_| self.share.capacity());
            let weights = (std::mem::replace(local, weights.1.min(most)), *local);
            (self.share).with_meter(|meter, rule, now| meter.settle(rule, *at, weights, now));
        }
        if let Some(receipt) = stored.receipt.filter(|_| !is_out) {
            let age = time::now().since(granted);
            let request = Request::Settle {
                weights,
                receipt,
                age,
            };
            self.send(request, |fleet, answer| {
                if let Err(error) = answer {
                    lock(&fleet.health).fail(error);
                }
            });
        }
        if weights.1 < weights.0 {
            self.estimate().forget_refusal();
        }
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
    ) -> Result<Pending, Duration> {
        let most = self.share.capacity();
        match self.ask(weight, returns_by).await {
            Some(answer) => {
                let mut pending = answer?;
                // Counted here too, so that a busy process does not begin an outage with a full burst.
                let taken = self.share.take(weight.min(most), None);
                pending.stored.local = taken.ok().map(|at| (weight.min(most), at));
                Ok(pending)
            }
            // Only the store can grant it, and the store may come back.
            None if weight > most => Err(RECHECK),
            None => match self.share.take(weight, None) {
                Ok(at) => Ok(self.pending(weight, None, Some((weight, at)))),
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
    ) -> Option<Result<Pending, Duration>> {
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
                drop(sender.send(receipt.map(|it| fleet.pending(weight, Some(it), None))));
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
        let rule = self.estimate().rule();
        self.ledger.send(rule, request, Box::new(reply));
    }

    fn pending(
        self: &Arc<Self>,
        weight: u32,
        receipt: Option<u64>,
        local: Option<(u32, Timestamp)>,
    ) -> Pending {
        Pending {
            fleet: Arc::clone(self),
            weight,
            stored: Stored { receipt, local },
        }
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
                local_share = self.share.rule_in_force().refill(),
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

impl Pending {
    fn keep(mut self) -> Stored {
        std::mem::take(&mut self.stored)
    }

    /// The future ends when the store has them. If that fails the permits are lost,
    /// which errs on the side of the quota.
    fn give_back(&mut self) -> Option<oneshot::Receiver<()>> {
        if let Some((weight, at)) = self.stored.local.take() {
            self.fleet.share.give_back(weight, at);
        }
        let (weight, receipt) = (self.weight, self.stored.receipt.take()?);
        let request = Request::GiveBack { weight, receipt };
        let (sender, receiver) = oneshot::channel();
        self.fleet.send(request, |_, _| drop(sender));
        Some(receiver)
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        self.give_back();
    }
}
