//! What a limiter has granted to one claim, from its taking until its end.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use super::{Limiter, Weighted};
use crate::control::limiter::{Rule, Timing};
use crate::sync::lock;
use crate::timestamp::Timestamp;
use crate::{Verdict, time};

/// The permits of one claim. It does not borrow its limiter, so that it can be kept in a
/// thread-local or another task. Each method is given the limiter of the claim.
pub struct Grant {
    weight: u32,
    /// The marks below. As `bool`s they would make every copy of a permit slow.
    marks: u32,
    /// When it was counted, if a clock was read.
    pub(super) at: Timestamp,
    /// The limiter of its key.
    pub(super) keyed: Option<Arc<Limiter>>,
    #[cfg(feature = "redis")]
    pub(super) stored: Option<Box<super::fleet::Stored>>,
    /// Where it has moved to, if another task can settle it.
    shared: Option<Arc<Mutex<Self>>>,
}

/// Its verdict or its end changes something.
const WATCHED: u32 = 1;
/// It is counted in [`Refunds`].
const MAY_REFUND: u32 = 2;
const SETTLED: u32 = 4;
const REPORTED: u32 = 8;

/// Whether permits may come back before their time.
pub(super) struct Refunds {
    /// Whether any grant has been settled down.
    are_usual: AtomicBool,
    /// How many weighted grants are neither settled nor ended.
    open: AtomicU64,
    /// Names the limiter to grants, which may outlive it. Zero until it is asked for.
    id: AtomicU64,
}

impl Refunds {
    pub(super) const fn new() -> Self {
        Self {
            are_usual: AtomicBool::new(false),
            open: AtomicU64::new(0),
            id: AtomicU64::new(0),
        }
    }

    pub(super) fn are_usual(&self) -> bool {
        self.are_usual.load(Ordering::Relaxed)
    }

    pub(super) fn become_usual(&self) {
        self.are_usual.store(true, Ordering::Relaxed);
    }

    pub(super) fn may_come(&self) -> bool {
        self.open.load(Ordering::Acquire) > 0
    }
}

impl Limiter {
    /// A number that no other limiter has or will have, unlike its address.
    #[inline]
    pub(crate) fn id(&self) -> u64 {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let first = |id| (id == 0).then(|| NEXT.fetch_add(1, Ordering::Relaxed));
        loop {
            if let Err(id) =
                (self.refunds.id).fetch_update(Ordering::Relaxed, Ordering::Relaxed, first)
            {
                return id;
            }
        }
    }
}

impl Grant {
    pub(crate) const NONE: Self = Self {
        weight: 0,
        marks: 0,
        at: Timestamp::LONG_AGO,
        keyed: None,
        #[cfg(feature = "redis")]
        stored: None,
        shared: None,
    };

    /// The grant of a claim of no weight, which may yet be settled up.
    pub(super) fn weightless(claim: &Weighted<'_>) -> Self {
        let mut grant = Self::NONE;
        grant.at = time::now();
        grant.begin(&Weighted {
            weight: 0,
            ..*claim
        });
        grant
    }

    #[inline]
    fn is(&self, mark: u32) -> bool {
        self.marks & mark != 0
    }

    /// The limiter that counts it.
    #[inline]
    pub(super) fn counter<'a>(&'a self, limiter: &'a Limiter) -> &'a Limiter {
        self.keyed.as_deref().unwrap_or(limiter)
    }

    /// The permits of `claim` have been taken, and so have those of the claims beside it.
    #[inline(always)]
    pub(super) fn begin(&mut self, claim: &Weighted<'_>) {
        let rule = &claim.limiter.rule;
        self.weight = claim.permits();
        if !matches!(rule, Rule::Rate { .. } | Rule::Window { .. }) {
            self.marks = WATCHED;
        }
        if self.weight > 1 && !rule.lends() {
            self.marks = WATCHED | MAY_REFUND;
            (self.counter(claim.limiter).refunds.open).fetch_add(1, Ordering::Relaxed);
        } else if let Rule::Adaptive { .. } = rule {
            self.at = time::now();
        }
    }

    /// A second handle on it, which can settle it from elsewhere.
    pub(crate) fn share(&mut self) -> Self {
        if self.shared.is_none() {
            let moved = std::mem::replace(self, Self::NONE);
            (self.marks, self.shared) = (moved.marks, Some(Arc::new(Mutex::new(moved))));
        }
        self.handle()
    }

    /// Another handle on a grant that is [shared](Self::share).
    pub(crate) fn handle(&self) -> Self {
        Self {
            shared: self.shared.clone(),
            ..Self::NONE
        }
    }

    #[inline]
    fn with(&mut self, action: impl FnOnce(&mut Self)) {
        match &self.shared {
            Some(shared) => action(&mut lock(shared)),
            None => action(self),
        }
    }

    /// Makes its weight `used`. A number that is negative is no cost, and changes nothing.
    pub(crate) fn settle(&mut self, limiter: &Limiter, used: impl TryInto<u64>) {
        let Ok(used) = used.try_into() else {
            #[cfg(feature = "tracing")]
            tracing::warn!(
                target: "nresilience",
                limiter = limiter.title(),
                "`settle` was given a number that is negative or too large, so the weight stays"
            );
            return;
        };
        self.with(|grant| {
            let used = u32::try_from(used).unwrap_or(u32::MAX);
            if used < grant.weight {
                limiter.refunds.become_usual();
                grant.counter(limiter).refunds.become_usual();
            }
            grant.marks |= SETTLED;
            grant.reweigh(limiter, used);
        });
    }

    fn reweigh(&mut self, limiter: &Limiter, weight: u32) {
        // A concurrency permit that has gone back holds nothing.
        if limiter.lends() && !self.is(WATCHED) {
            return;
        }
        let weights = (std::mem::replace(&mut self.weight, weight), weight);
        let (counter, at) = (self.keyed.as_deref().unwrap_or(limiter), self.at);
        #[cfg(feature = "redis")]
        if let Some(fleet) = counter.fleet.as_ref().filter(|_| weights.0 != weights.1) {
            fleet.settle(&mut self.stored, at, weights);
        }
        // The lock is taken for a shared limiter too, since that wakes the waiters.
        counter.with_meter(|meter, rule, now| {
            if !counter.is_shared() {
                meter.settle(rule, at, weights, now);
            }
        });
        self.rule_out_refund(limiter);
    }

    fn rule_out_refund(&mut self, limiter: &Limiter) {
        if self.is(MAY_REFUND) {
            self.marks &= !MAY_REFUND;
            (self.counter(limiter).refunds.open).fetch_sub(1, Ordering::Release);
        }
    }

    /// Tells the limiter how the work went. Only the first report counts.
    #[inline]
    pub(crate) fn report(&mut self, limiter: &Limiter, verdict: Verdict) {
        if self.is(WATCHED) {
            self.with(|grant| grant.hear(limiter, verdict));
        }
    }

    fn hear(&mut self, limiter: &Limiter, verdict: Verdict) {
        if self.is(REPORTED) {
            return;
        }
        self.marks |= REPORTED;
        let mut is_unspent = self.is(MAY_REFUND) && !self.is(SETTLED) && verdict.proves_unsent();
        match limiter.rule {
            // A quick failure would pass for a dependency with time to spare.
            Rule::Adaptive { .. } if verdict.is_ok() => self.measure(limiter, false),
            Rule::AdaptiveRate { .. } => {
                let (weight, at) = (self.weight, self.at);
                (self.counter(limiter))
                    .with_meter(|meter, _, now| meter.hear(verdict, weight, at, now));
                // A refund for each throttle would let the next request follow it at once.
                is_unspent &=
                    verdict.kind() != crate::VerdictKind::Throttled || verdict.is_self_imposed();
            }
            _ => {}
        }
        if is_unspent {
            self.reweigh(limiter, 0);
        }
    }

    fn measure(&self, limiter: &Limiter, timed_out: bool) {
        let ended = time::now();
        let timing = Timing {
            latency: ended.since(self.at),
            timed_out,
            ended,
        };
        (self.counter(limiter)).with_meter(|meter, rule, _| meter.observe(rule, timing));
    }

    /// The work is over, so a concurrency permit goes back. If nothing was reported, it
    /// was cut by a timeout if `timed_out`, and otherwise went as `usual` says.
    #[inline]
    pub(crate) fn end(
        &mut self,
        limiter: &Limiter,
        usual: Option<Verdict>,
        timed_out: fn() -> bool,
    ) {
        if self.is(WATCHED) {
            self.end_watched(limiter, usual, timed_out);
        }
    }

    fn end_watched(&mut self, limiter: &Limiter, usual: Option<Verdict>, timed_out: fn() -> bool) {
        self.with(|grant| {
            if matches!(limiter.rule, Rule::Adaptive { .. }) && !grant.is(REPORTED) && timed_out() {
                grant.measure(limiter, true);
            } else if let Some(verdict) = usual {
                grant.hear(limiter, verdict);
            }
            if limiter.lends() {
                grant.counter(limiter).give_back(grant.weight, grant.at);
            }
            grant.rule_out_refund(limiter);
            grant.marks &= !WATCHED;
        });
    }
}
