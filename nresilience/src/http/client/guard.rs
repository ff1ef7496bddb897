//! Holding requests back by the quota that their server has published.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use http::HeaderMap;
use tokio::sync::Notify;
use tokio::time::timeout_at;

use super::{Outgoing, RequestHead};
use crate::control::quota::{Admission, Answer, Quota, Ticket};
use crate::http::{dialects, time};
use crate::moment::Moment;
use crate::policy::keyed::{self, Evict, Keyed, Worth};
use crate::sync::lock;
use crate::{Error, Verdict, VerdictKind, ambient, clock};

/// How many quotas a client keeps. Tenants multiply hosts, so it is more than a policy's keys.
const ROOM: u32 = 4096;

type Key = dyn Fn(&RequestHead<'_>) -> u64 + Send + Sync;

#[derive(Clone)]
pub(super) struct Guard {
    accounts: Option<Arc<Keyed<Account>>>,
    pub(super) reserve: f64,
    pub(super) key: Option<Arc<Key>>,
}

/// The quota of one credential at one host.
#[derive(Default)]
pub(super) struct Account {
    quota: Mutex<Quota>,
    /// Whether anyone waits for `landed`. It changes only under the lock.
    awaited: AtomicBool,
    landed: Notify,
}

impl Guard {
    pub(super) fn new() -> Self {
        Self {
            accounts: Some(Arc::new(Keyed::new())),
            reserve: 0.0,
            key: None,
        }
    }

    pub(super) fn turn_off(&mut self) {
        self.accounts = None;
    }

    /// The account that `request` draws on. `None` if the guard is off or full.
    pub(super) fn account(&self, host: u64, request: &impl Outgoing) -> Option<Arc<Account>> {
        let (accounts, headers) = (self.accounts.as_ref()?, request.headers());
        let owner = match &self.key {
            Some(key) => key(&RequestHead::of(request)),
            None if headers.is_empty() => 0,
            None => credentials(headers),
        };
        // Both are hashes under a secret already.
        accounts.get_or_insert(host ^ owner, ROOM, clock::now, || Some(Account::default()))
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

impl Account {
    /// Counts a request as in flight, or refuses it. Where that depends on the
    /// answer to another, it waits.
    pub(super) async fn draw(&self, reserve: f64) -> Result<Draft<'_>, Error> {
        // It is the first thing that an attempt does, so the clock has just been read.
        let mut now = ambient::moment_of(|attempt| attempt.started);
        loop {
            let (landed, until) = {
                let mut quota = lock(&self.quota);
                match quota.admit(reserve, now) {
                    Admission::Granted(ticket) => {
                        return Ok(Draft {
                            account: self,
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
                        (self.landed.notified(), until)
                    }
                }
            };
            // Boxed, to keep a timer out of the future of every request.
            drop(Box::pin(timeout_at(clock::instant(until), landed)).await);
            now = clock::now();
        }
    }
}

impl Evict for Account {
    fn worth(&self, now: Moment) -> Worth {
        match lock(&self.quota) {
            quota if quota.is_used_up(now) => Worth::Keeping,
            quota if quota.is_unknown() => Worth::Nothing,
            _ => Worth::Little,
        }
    }
}

/// A request that counts against a quota until it is dropped.
pub(super) struct Draft<'a> {
    account: &'a Account,
    ticket: Ticket,
    reserve: f64,
    answer: Option<Answer>,
}

impl Draft<'_> {
    /// Ends it with a response.
    pub(super) fn settle(mut self, headers: &HeaderMap, verdict: Verdict) {
        let readings = dialects::read(headers);
        let published = !readings.is_empty();
        self.answer = Some(Answer {
            retry_after: published.then(|| time::retry_after(headers)).flatten(),
            throttled: verdict.kind() == VerdictKind::Throttled,
            readings,
        });
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        let mut quota = lock(&self.account.quota);
        quota.release(self.ticket);
        if let Some(answer) = &self.answer
            && !(answer.readings.is_empty() && quota.is_unknown())
        {
            quota.record(self.ticket, answer, self.reserve, clock::now());
        }
        let awaited = self.account.awaited.swap(false, Ordering::Relaxed);
        drop(quota);
        if awaited {
            self.account.landed.notify_waiters();
        }
    }
}
