//! A permit that does not borrow its limiter.

use std::fmt;
use std::sync::Arc;

use super::permits::release;
use crate::Error;
use crate::limit::{Limiter, Weighted};
use crate::sandbox::SandboxRef;
use crate::timestamp::Timestamp;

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
    granted: Timestamp,
    /// The sandbox whose stand-in for the limiter granted it.
    sandbox: SandboxRef,
}

impl OwnedPermit {
    pub(super) async fn acquire(limiter: Arc<Limiter>) -> Result<Self, Error> {
        let sandbox = SandboxRef::current();
        let granted = limiter.acquire().await?.forget();
        Ok(Self {
            limiter,
            granted,
            sandbox,
        })
    }
}

impl Drop for OwnedPermit {
    fn drop(&mut self) {
        let limiter = self.limiter.acting_in(&self.sandbox);
        if limiter.rule.lends() {
            release(&Weighted { limiter, weight: 1 }, self.granted, true);
        }
    }
}

impl fmt::Debug for OwnedPermit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("OwnedPermit").field(&self.limiter).finish()
    }
}
