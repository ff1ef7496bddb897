//! A permit that does not borrow its limiter.

use std::fmt;
use std::future::poll_fn;
use std::sync::{Arc, Mutex};

use super::{Acquire, by_hand};
use crate::limit::{Grant, Limiter};
use crate::sandbox::SandboxRef;
use crate::sync::lock;
use crate::{Error, Verdict};

/// A [`Permit`](super::Permit) that keeps its limiter alive, from [`Limiter::acquire_owned`].
///
/// ```
/// use nresilience::Limiter;
/// use std::sync::Arc;
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let uploads = Arc::new(Limiter::concurrency(1));
/// let permit = uploads.clone().acquire_owned().await.unwrap();
/// let upload = tokio::spawn(async move { drop(permit) });
/// assert_eq!(uploads.in_use(), 1);
/// upload.await.unwrap();
/// assert_eq!(uploads.in_use(), 0);
/// # }
/// ```
#[must_use = "a concurrency permit goes back as soon as it is dropped"]
pub struct OwnedPermit {
    limiter: Arc<Limiter>,
    grant: Mutex<Grant>,
    /// The sandbox whose stand-in for the limiter granted it.
    sandbox: SandboxRef,
}

impl OwnedPermit {
    pub(super) async fn acquire(limiter: Arc<Limiter>, weight: u64) -> Result<Self, Error> {
        let sandbox = SandboxRef::current();
        let [grant] = {
            let mut acquire = Acquire::new([limiter.weight(weight)]);
            poll_fn(|cx| acquire.poll_grants(cx, |grants| grants)).await?
        };
        Ok(Self {
            limiter,
            grant: Mutex::new(grant),
            sandbox,
        })
    }

    /// As [`Permit::settle`](super::Permit::settle).
    pub fn settle(&self, used: impl TryInto<u64>) {
        lock(&self.grant).settle(self.limiter.acting_in(&self.sandbox), used);
    }

    /// As [`Permit::finish`](super::Permit::finish).
    pub fn finish(self, verdict: Verdict) {
        lock(&self.grant).report(self.limiter.acting_in(&self.sandbox), verdict);
    }
}

impl Drop for OwnedPermit {
    fn drop(&mut self) {
        by_hand::end(self.limiter.acting_in(&self.sandbox), &mut self.grant);
    }
}

impl fmt::Debug for OwnedPermit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("OwnedPermit").field(&self.limiter).finish()
    }
}
