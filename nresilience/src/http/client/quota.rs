//! Holding requests back by the quota that their server has published.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use http::HeaderMap;
use tokio::sync::Notify;

use super::{Outgoing, RequestHead};
use crate::control::quota::{Admission, Answer, Quota, Ticket};
use crate::http::{dialects, time as http_time};
use crate::policy::keyed::{self, Evict, Keyed, Worth};
use crate::sync::lock;
use crate::timestamp::Timestamp;
use crate::{Error, Verdict, VerdictKind, attempt, time};

/// How many quotas a client keeps. Tenants multiply hosts, so it is more than a policy's keys.
const ROOM: u32 = 4096;

type Key = dyn Fn(&RequestHead<'_>) -> u64 + Send + Sync;

#[derive(Clone)]
pub(super) struct QuotaTable {
    quotas: Option<Arc<Keyed<HostQuota>>>,
    pub(super) reserve: f64,
    pub(super) key: Option<Arc<Key>>,
}

/// The quota of one credential at one host.
#[derive(Default)]
pub(super) struct HostQuota {
    quota: Mutex<Quota>,
    /// Whether anyone waits for `answered`. It changes only under the lock.
    awaited: AtomicBool,
    answered: Notify,
}

impl QuotaTable {
    pub(super) fn new() -> Self {
        Self {
            quotas: Some(Arc::new(Keyed::new())),
            reserve: 0.0,
            key: None,
        }
    }

    pub(super) fn turn_off(&mut self) {
        self.quotas = None;
    }

    /// The quota that `request` draws on. `None` if the table is off or full.
    pub(super) fn host_quota(&self, host: u64, request: &impl Outgoing) -> Option<Arc<HostQuota>> {
        let (quotas, headers) = (self.quotas.as_ref()?, request.headers());
        let owner = match &self.key {
            Some(key) => key(&RequestHead::of(request)),
            None if headers.is_empty() => 0,
            None => credentials(headers),
        };
        // Both are hashes under a secret already.
        quotas.get_or_insert(host ^ owner, ROOM, time::now, || Some(HostQuota::default()))
    }
}

/// A hash of the credentials in `headers`, in any order. Zero for none.
fn credentials(headers: &HeaderMap) -> u64 {
    let is_credential = |name: &str| {
        matches!(
            name,
            "authorization"
                | "api-key"
                | "apikey"
                | "ocp-apim-subscription-key"
                | "private-token"
                | "x-api-key"
                | "x-auth-token"
                | "x-goog-api-key"
                | "x-shopify-access-token"
        )
    };
    let held = headers
        .iter()
        .filter(|(name, _)| is_credential(name.as_str()));
    held.map(|header| keyed::hash(&header))
        .fold(0, u64::wrapping_add)
}

impl HostQuota {
    /// Counts a request as in flight, or refuses it. Where that depends on the
    /// answer to another, it waits.
    pub(super) async fn acquire(&self, reserve: f64) -> Result<QuotaPermit<'_>, Error> {
        // It is the first thing that an attempt does, so the clock has just been read.
        let mut now = attempt::step::began();
        loop {
            let (answered, until) = {
                let mut quota = lock(&self.quota);
                match quota.admit(reserve, now) {
                    Admission::Granted(ticket) => {
                        return Ok(QuotaPermit {
                            host_quota: self,
                            ticket,
                            reserve,
                            answer: None,
                        });
                    }
                    Admission::Refused(wait) => {
                        return Err(Error::refused("the published quota", Some(wait)));
                    }
                    Admission::Undecided(until) => {
                        self.awaited.store(true, Ordering::Relaxed);
                        (self.answered.notified(), until)
                    }
                }
            };
            // Boxed, to keep a timer out of the future of every request.
            Box::pin(time::timeout_at(until, answered)).await;
            now = time::now();
        }
    }
}

impl Evict for HostQuota {
    fn worth(&self, now: Timestamp) -> Worth {
        match lock(&self.quota) {
            quota if quota.is_used_up(now) => Worth::Keeping,
            quota if quota.is_unknown() => Worth::Nothing,
            _ => Worth::Little,
        }
    }
}

/// A request that counts against a quota until it is dropped.
pub(super) struct QuotaPermit<'a> {
    host_quota: &'a HostQuota,
    ticket: Ticket,
    reserve: f64,
    answer: Option<Answer>,
}

impl QuotaPermit<'_> {
    /// Ends it with a response.
    pub(super) fn settle(mut self, headers: &HeaderMap, verdict: Verdict) {
        let readings = dialects::read(headers);
        let published = !readings.is_empty();
        self.answer = Some(Answer {
            retry_after: published.then(|| http_time::retry_after(headers)).flatten(),
            throttled: verdict.kind() == VerdictKind::Throttled,
            readings,
        });
    }
}

impl Drop for QuotaPermit<'_> {
    fn drop(&mut self) {
        let mut quota = lock(&self.host_quota.quota);
        quota.release(self.ticket);
        if let Some(answer) = &self.answer
            && !(answer.readings.is_empty() && quota.is_unknown())
        {
            quota.record(self.ticket, answer, self.reserve, time::now());
        }
        let awaited = self.host_quota.awaited.swap(false, Ordering::Relaxed);
        drop(quota);
        if awaited {
            self.host_quota.answered.notify_waiters();
        }
    }
}
